# Rules for data/events.sql. The first ten are also those of each small table.
- table_name: events
  column_name: event_id
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: country
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: event_id
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"}
- table_name: events
  column_name: occurred_at
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: "2026-01-01T00:00:00", max_value: "2026-12-31T23:59:59"}
- table_name: events
  column_name: device
  expectation_type: expect_column_values_to_be_in_set
  kwargs: {value_set: [mobile, desktop, tablet, tv]}
- table_name: events
  column_name: status_code
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 100, max_value: 599}
- table_name: events
  column_name: latency_ms
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 0, max_value: 30000}
- table_name: events
  column_name: latitude
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: -90, max_value: 90}
- table_name: events
  column_name: user_agent
  expectation_type: expect_column_value_lengths_to_be_between
  kwargs: {min_value: 20, max_value: 512}
- table_name: events
  column_name: amount
  expectation_type: expect_column_values_to_not_be_null
  kwargs: {row_condition: "event_type = 'purchase'"}
- table_name: events
  column_name: occurred_at
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: event_type
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: url
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: is_bot
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: latency_ms
  expectation_type: expect_column_values_to_not_be_null
- table_name: events
  column_name: user_id
  expectation_type: expect_column_values_to_not_be_null
  kwargs: {row_condition: "event_type IN ('login', 'purchase')"}
- table_name: events
  column_name: longitude
  expectation_type: expect_column_values_to_not_be_null
  kwargs: {row_condition: "latitude IS NOT NULL"}
- table_name: events
  column_name: received_at
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: "2026-01-01T00:00:00", max_value: "2026-12-31T23:59:59"}
- table_name: events
  column_name: longitude
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: -180, max_value: 180}
- table_name: events
  column_name: fraud_score
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 0, max_value: 1}
- table_name: events
  column_name: amount
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 0.5, max_value: 2000, row_condition: "NOT is_bot"}
- table_name: events
  column_name: event_type
  expectation_type: expect_column_values_to_be_in_set
  kwargs: {value_set: [view, scroll, click, search, add_to_cart, login, purchase]}
- table_name: events
  column_name: has_consent
  expectation_type: expect_column_values_to_be_in_set
  kwargs: {value_set: [true], row_condition: "email IS NOT NULL"}
- table_name: events
  column_name: email
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^[^@ ]+@[^@ ]+[.][a-z]+$"}
- table_name: events
  column_name: country
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^[A-Z]{2}$"}
- table_name: events
  column_name: url
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^https://[a-z.]+/[A-Za-z0-9/?=&_-]*$"}
- table_name: events
  column_name: referrer
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^https?://"}
- table_name: events
  column_name: user_agent
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^Mozilla/[0-9.]+ [(][^)]+[)]", row_condition: "NOT is_bot"}
- table_name: events
  column_name: url
  expectation_type: expect_column_value_lengths_to_be_between
  kwargs: {min_value: 10, max_value: 2048}
- table_name: events
  column_name: email
  expectation_type: expect_column_value_lengths_to_be_between
  kwargs: {min_value: 6, max_value: 254}
- table_name: events
  expectation_type: expect_column_pair_values_a_to_be_greater_than_b
  kwargs: {column_A: received_at, column_B: occurred_at}
- table_name: events
  column_name: amount
  expectation_type: expect_column_mean_to_be_between
  kwargs: {min_value: 30, max_value: 80}
- table_name: events
  column_name: amount
  expectation_type: expect_column_max_to_be_between
  kwargs: {min_value: 100, max_value: 50000}
- table_name: events
  column_name: latitude
  expectation_type: expect_column_stdev_to_be_between
  kwargs: {min_value: 5, max_value: 20}
- table_name: events
  column_name: user_id
  expectation_type: expect_column_min_to_be_between
  kwargs: {min_value: 1, max_value: 1000}
- table_name: events
  expectation_type: expect_table_row_count_to_be_between
  kwargs: {min_value: 1000, max_value: 100000000}
