-- 500 integer columns, c0 to c499, of values from 0 to 999 and a few nulls.
SELECT * EXCLUDE (i) FROM (
    PIVOT (
        SELECT i, 'c' || n AS name, CASE WHEN chance(i, n, 0.99) THEN below(i, 500 + n, 1000)::INT END AS value
        FROM numbers, range(500) AS columns(n)
    ) ON name USING first(value) GROUP BY i
)
ORDER BY i
