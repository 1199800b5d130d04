"""Arrays in, arrays and numbers out. Nothing here knows DICOM, a database or the settings."""
