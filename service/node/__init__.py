"""The DICOM node: listener, spool, ledger, dispatch, outbox and timers."""
