"""Where an audit finds studies, and how it fetches them."""
