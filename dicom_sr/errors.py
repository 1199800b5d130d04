"""The errors that this package explains. No message holds patient data."""


class ResultError(ValueError):
    """A result cannot be written or read."""


class ForeignReportError(ResultError):
    """The dataset is not a report that Habitus wrote."""
