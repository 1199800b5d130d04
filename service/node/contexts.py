"""Which presentation contexts the listener accepts."""

from collections.abc import Iterable

from pydicom import uid
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.service_class import (
    NonPatientObjectStorageServiceClass,
    ServiceClass,
    StorageServiceClass,
    VerificationServiceClass,
)
from pynetdicom.sop_class import uid_to_service_class

VERIFICATION = UID("1.2.840.10008.1.1")

# Images of these classes are kept. Habitus writes none of them, so its own results never loop.
KEPT_CLASSES = (
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.LegacyConvertedEnhancedCTImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
    uid.LegacyConvertedEnhancedMRImageStorage,
)
LOSSLESS_SYNTAXES = (
    uid.ImplicitVRLittleEndian,
    uid.ExplicitVRLittleEndian,
    uid.DeflatedExplicitVRLittleEndian,
    uid.ExplicitVRBigEndian,
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.HTJ2KLossless,
    uid.HTJ2KLosslessRPCL,
    uid.RLELossless,
)
LOSSY_SYNTAXES = (uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K, uid.JPEGExtended12Bit)

# The base class stands for a SOP class that pynetdicom does not know: private, retired or new.
_SERVED = (
    VerificationServiceClass,
    StorageServiceClass,
    NonPatientObjectStorageServiceClass,
    ServiceClass,
)


def supported(proposed: Iterable[PresentationContext]) -> list[PresentationContext]:
    """What to support for this proposal. The sender's order decides, but lossy comes last."""
    offers: dict[UID, list[UID]] = {}
    for context in proposed:
        if context.abstract_syntax and uid_to_service_class(context.abstract_syntax) in _SERVED:
            offers.setdefault(context.abstract_syntax, []).extend(context.transfer_syntax)
    return [
        build_context(sop_class, [*(_decodable(offer) if sop_class in KEPT_CLASSES else offer)])
        for sop_class, offer in offers.items()
    ]


def _decodable(offer: list[UID]) -> list[UID]:
    return [syntax for syntax in offer if syntax in LOSSLESS_SYNTAXES] + list(LOSSY_SYNTAXES)
