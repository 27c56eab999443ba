# After a change here: dqctl rules import rules.yaml
# To see what else a rule can check: dqctl checks
levels:
  - {rule_level: 1, name: keys}
  - {rule_level: 2, name: values}
  - {rule_level: 3, name: across tables, depends_on: [1, 2]}

rules:
  - rule_id: order_has_id
    rule_level: 1
    table_name: orders
    column_name: id
    expectation_type: expect_column_values_to_not_be_null

  - rule_id: order_id_unique
    rule_level: 1
    table_name: orders
    column_name: id
    expectation_type: expect_column_values_to_be_unique

  - rule_id: status_known
    rule_level: 2
    table_name: orders
    column_name: status
    expectation_type: expect_column_values_to_be_in_set
    kwargs: {value_set: [new, paid, shipped]}

  - rule_id: total_positive
    rule_level: 2
    table_name: orders
    column_name: total
    expectation_type: expect_column_values_to_be_between
    kwargs: {min_value: 0, strict_min: true}

  - rule_id: country_code
    rule_level: 2
    table_name: customers
    column_name: country
    expectation_type: expect_column_values_to_match_regex
    kwargs: {regex: "^[A-Z]{2}$"}
    severity: warning

  - rule_id: customer_exists
    rule_level: 3
    table_name: orders
    column_name: customer_id
    expectation_type: expect_column_values_to_exist_in_table
    kwargs: {other_table: customers, other_column: id}
