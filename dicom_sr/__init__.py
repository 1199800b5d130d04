"""Habitus results, and their encoding to and from DICOM."""
