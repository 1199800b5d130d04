"""One study in, one result out, with no network or database."""
