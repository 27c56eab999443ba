import pytest

from airflow_dq_provider.importers.regexes import java_regex


@pytest.mark.parametrize(
    ("pattern", "java"),
    [
        (r"^a.b\.$", r"^a[^\n]b\.\z"),
        (r"[$.]\$\Q.$\E", r"[$.]\$\Q.$\E"),
        (r"(?ms)^a.$", r"(?ms)^a.$"),
        (r"[[:alpha:]_][^][:xdigit:]]", r"[\p{Alpha}_][^]\p{XDigit}]"),
        (r"[a[&&b]", r"[a\[\&&b]"),
        (r"(?P<first_name>a)", "(a)"),
        ("(?i)é", "(?u)(?i)é"),
    ],
)
def test_a_databases_pattern_is_respelled_where_java_reads_it_otherwise(pattern, java):
    assert java_regex(pattern) == java
