"""The papers' released models: import them once, then run them without their authors' code."""
