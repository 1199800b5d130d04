"""Pass a report through PixelMed's validator, from Debian's libpixelmed-java.

python -m tests.viewers.pixelmed SR

It checks templates only under the standard title, and applies every template to every group. So
it gets the report as it is, and then a retitled copy for the groups of each template.
"""

import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from pydicom import dcmread

from dicom_sr import STANDARD_TITLE

_VALIDATOR = [
    "java",
    # Its style sheets exceed Java's default limits.
    *(f"-Djdk.xml.xpath{limit}Limit=0" for limit in ("ExprOp", "ExprGrp", "TotalOp")),
    *("-cp", "/usr/share/java/pixelmed.jar", "com.pixelmed.validate.DicomSRValidator"),
]


def copies(path):
    yield "As written", dcmread(path)
    for template in ("1410", "1411", "1501"):
        sr = dcmread(path)
        title, measurements = sr.ConceptNameCodeSequence[0], sr.ContentSequence[-1]
        title.CodeValue, title.CodingSchemeDesignator, title.CodeMeaning, _ = STANDARD_TITLE
        measurements.ContentSequence = [
            group
            for group in measurements.ContentSequence
            if group.ContentTemplateSequence[0].TemplateIdentifier == template
        ]
        if measurements.ContentSequence:
            yield f"TID {template}", sr


def main(path):
    errors = []
    for name, sr in copies(path):
        with tempfile.NamedTemporaryFile() as copy:
            sr.save_as(copy.name)
            output = subprocess.check_output(
                [*_VALIDATOR, copy.name], stderr=subprocess.STDOUT, text=True, errors="replace"
            )
        assert "IOD validation complete" in output, output
        lines = output.splitlines()
        kinds = Counter(line.partition(":")[0] for line in lines)
        print(f"{name}: {kinds['Error']} errors, {kinds['Warning']} warnings")
        errors += [line for line in lines if line.startswith("Error")]
    sys.exit("\n".join(errors) or 0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
