"""The first paper's network and its baseline, trained on a site's own examinations."""
