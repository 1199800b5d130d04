"""The Habitus application: it joins the models to DICOM."""
