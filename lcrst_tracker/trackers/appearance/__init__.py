"""Online appearance models, which score candidate boxes as target or background."""
