"""Options for Spark's readers and writers, whose names it takes in any case."""


def with_defaults(options: dict[str, str], defaults: dict[str, str]) -> dict[str, str]:
    """The names of `options` keep their own case, which a connector may need."""
    given = {name.lower() for name in options}
    return {name: value for name, value in defaults.items() if name.lower() not in given} | options


def lower_keys(options: dict[str, str]) -> dict[str, str]:
    return {
        key.lower(): value.lower() if value.lower() in ("true", "false") else value for key, value in options.items()
    }
