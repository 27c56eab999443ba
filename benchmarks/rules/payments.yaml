# Rules for data/payments.sql.
- table_name: payments
  column_name: payment_id
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: booked_at
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: value_date
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: account
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: merchant
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: currency
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: amount
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: is_refund
  expectation_type: expect_column_values_to_not_be_null
- table_name: payments
  column_name: fx_rate
  expectation_type: expect_column_values_to_not_be_null
  kwargs: {row_condition: "currency <> 'EUR'"}
- table_name: payments
  column_name: payment_id
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^PAY-[0-9]{10}$"}
- table_name: payments
  column_name: account
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}$"}
- table_name: payments
  column_name: postcode
  expectation_type: expect_column_values_to_match_regex
  kwargs: {regex: "^[0-9]{5}$", row_condition: "channel = 'terminal'"}
- table_name: payments
  column_name: booked_at
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: "2026-01-01T00:00:00", max_value: "2026-03-31T23:59:59"}
- table_name: payments
  column_name: value_date
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: "2026-01-01", max_value: "2026-03-31"}
- table_name: payments
  column_name: amount
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 0.01, max_value: 10000, row_condition: "NOT is_refund"}
- table_name: payments
  column_name: amount
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: -10000, max_value: -0.01, row_condition: "is_refund"}
- table_name: payments
  column_name: fx_rate
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 0.25, max_value: 4}
- table_name: payments
  column_name: instalments
  expectation_type: expect_column_values_to_be_between
  kwargs: {min_value: 1, max_value: 24}
- table_name: payments
  column_name: currency
  expectation_type: expect_column_values_to_be_in_set
  kwargs: {value_set: [EUR, USD, GBP, CHF, PLN, SEK]}
- table_name: payments
  column_name: channel
  expectation_type: expect_column_values_to_be_in_set
  kwargs: {value_set: [terminal, online, wallet, atm, phone]}
- table_name: payments
  column_name: merchant
  expectation_type: expect_column_value_lengths_to_be_between
  kwargs: {min_value: 3, max_value: 22}
- table_name: payments
  column_name: memo
  expectation_type: expect_column_value_lengths_to_be_between
  kwargs: {min_value: 1, max_value: 70}
- table_name: payments
  column_name: amount
  expectation_type: expect_column_sum_to_be_between
  kwargs: {min_value: 0, max_value: 10000000000}
- table_name: payments
  column_name: instalments
  expectation_type: expect_column_mean_to_be_between
  kwargs: {min_value: 2, max_value: 20}
- table_name: payments
  expectation_type: expect_table_row_count_to_be_between
  kwargs: {min_value: 1000, max_value: 100000000}
