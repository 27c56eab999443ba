-- 500 integer columns, c0 to c499, of values from 0 to 999 and a few nulls.
SELECT CASE WHEN chance(i, COLUMNS('c.+'), 0.99) THEN below(i, 500 + COLUMNS('c.+'), 1000)::INT END AS '\0'
FROM numbers, (PIVOT (SELECT n, 'c' || n AS name FROM range(500) AS draws(n)) ON name USING first(n))
ORDER BY i
