import re

from tests.commands.running import habitus


def test_the_demo_flags_the_weight_and_measures_l3(monkeypatch):
    monkeypatch.setenv("COLUMNS", "160")
    shown = habitus("demo").stdout
    assert "SYNTHETIC" in shown
    assert re.search(r"Weight +implausible +176 kg .* Looks like pounds", shown)
    assert shown.count("implausible") == 1
    for tissue in ("Skeletal muscle", "Subcutaneous fat", "Visceral fat"):
        assert re.search(rf"{tissue} +\d{{3}}[.\d]* cm2 +\d{{4}}[.\d]* cm3", shown)
