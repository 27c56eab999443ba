"""Options for Spark's connectors."""


def with_defaults(options: dict[str, str], defaults: dict[str, str]) -> dict[str, str]:
    """The names of `defaults` are in lower case. Those of `options` keep their own, which a connector may need."""
    given = {name.lower() for name in options}
    return {name: value for name, value in defaults.items() if name not in given} | options
