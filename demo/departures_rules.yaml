# Rules for the demo that `make ui` starts. They check the table `departures` one day at a time.
levels:
  - {rule_level: 1, name: Basics}
  - {rule_level: 2, name: Reference data}
  - {rule_level: 3, name: Business}
tables:
  - {table_name: departures, partition_column: day, owner: operations, monitor: true}
  - {table_name: flights, owner: analytics}
  - {table_name: airports, owner: reference-data}
  - {table_name: planes, owner: fleet}
rules:
  - rule_id: departures_follow_trend
    table_name: departures
    column_name: dep_time
    expectation_type: expect_metric_to_follow_trend
    kwargs: {expression: count(dep_time), method: median, window: 7, tolerance: 0.3}
    description: About as many flights leave as on the days before.
  - rule_id: few_cancellations
    table_name: departures
    column_name: dep_time
    expectation_type: expect_column_values_to_not_be_null
    kwargs: {mostly: 0.9, warn: {mostly: 0.97}}
    action: drop
    description: A flight with no departure time was cancelled, and goes to the quarantine.
    runbook_url: https://wiki.example.com/cancellations
  - rule_id: departures_have_carrier
    table_name: departures
    column_name: carrier
    expectation_type: expect_column_values_to_not_be_null
  - rule_id: departures_on_time
    rule_level: 3
    table_name: departures
    column_name: dep_delay
    expectation_type: expect_column_mean_to_be_between
    kwargs: {max_value: 15, group_by: [origin]}
    severity: warning
    description: The day's mean delay at each airport, in minutes.
