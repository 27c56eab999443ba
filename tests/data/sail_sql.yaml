# SQL that must give the same results on Sail as on Spark. tests/checks/test_sail_sql.py describes the table t.
# Together, the entries call every SQL function that a rule may use on Sail.
expressions:
  # Comparisons, and the types in which they are made
  - d = d2
  - d < d2
  - d <=> d2
  - d = 0.1
  - d IN (d2, 0)
  - d IN (0, 2.5)
  - f = 0.1
  - m < d
  - l = d
  - i NOT IN (1, 2.5)
  - i IN (1, NULL)
  - i = '1'
  - s < s2
  - day < at
  - at = wall
  - at >= '2024-03-10'
  - day BETWEEN DATE '2024-01-01' AND TIMESTAMP '2024-03-09 22:00:00'
  - i IS DISTINCT FROM j
  - flag IS NOT TRUE
  - NOT i = 1 OR j IS NULL AND flag
  # Arithmetic
  - i + j % 3 * 2 - -1
  - -i * 1.5
  - i <> 0 AND j / i > 0
  - i = 0 OR j div i = mod(j, i)
  - l - l * 0 + 0Y
  - m / 3
  - m / 0.07 + m * m
  - m % 0.3
  - fine / 7 + fine
  - f * 1.1
  - d - d2 > 1e0
  - abs(m) + negative(i)
  - round(d, 2)
  - round(f, 1)
  - round(m, 1) + round(i)
  - floor(m) + ceil(m) + ceiling(i)
  - floor(f)
  - sqrt(d)
  - isnan(d)
  # Choices
  - coalesce(m, i, 0) + nvl(i, 1) + ifnull(j, 2)
  - greatest(d, d2)
  - least(d, d2) = 0
  - nullif(d, d2) IS NULL
  - if(flag, 1, 2.5)
  - CASE i WHEN 1 THEN 'x' WHEN j THEN 'y' END
  - isnull(i) OR isnotnull(s)
  # Casts
  - CAST(fine AS DOUBLE)
  - CAST(at AS STRING)
  - CAST(at AS DATE)
  - CAST(wall AS TIMESTAMP)
  - m::string
  - CAST(m AS INT) = 2 OR round(m, 1) = -1.6
  - try_cast(l AS INT) > 0
  - m / 3 = 0.833333
  - try_cast(d AS BIGINT)
  - try_cast(f AS DECIMAL(20, 3))
  - try_cast(digits AS INT)
  - try_cast(digits AS DOUBLE)
  - try_cast(digits AS DECIMAL(10, 2))
  - try_cast(digits AS BOOLEAN)
  - try_cast(dated AS DATE)
  - try_cast(dated AS TIMESTAMP)
  # Text
  - length(s) + len(s) + char_length(s) + character_length(s) + octet_length(s)
  - upper(s) || ucase(s) || lower(s) || lcase(s)
  - concat(trim(s), ltrim(s), rtrim(s), reverse(s), md5(s))
  - concat_ws('-', s, s2, i)
  - contains(s, s2) OR startswith(s2, s) OR endswith(s2, s)
  - instr(s, s2) + locate(s2, s) + position('a', s)
  - left(s, 2) || right(s, 1) || substring(s, 0, 2) || substr(s, -2)
  - lpad(s, 3, 'x') || rpad(s, 1, 'x') || replace(s, s2, 'x') || split_part(s, ',', 2)
  - s LIKE 'a_b' OR s NOT LIKE '%\\\\%'
  - s ILIKE 'aB'
  - s = 'a\nb' OR s2 = "Ab" OR 'it''s' = s
  - s RLIKE '^\\w+$'
  - s REGEXP r'a.b' OR regexp_like(s, '(?i)É')
  - regexp_extract(s, '(a)(b)?', 2)
  - regexp_replace(s, '\\s+', '_')
  - size(split(s, '[,b]'))
  # Dates and times
  - year(at) * 100 + quarter(at) + month(at) + day(at) + dayofmonth(wall) + dayofyear(at)
  - dayofweek(at) * 10 + weekday(at)
  - hour(at) * 3600 + minute(at) * 60 + second(at) + extract(HOUR FROM wall)
  - date_add(at, i)
  - datediff(last_day(at), add_months(date_sub(day, 1), 1)) + date_diff(day, at)
  - day + 1
  - day - INTERVAL 2 HOURS
  - day + INTERVAL 1 MONTH
  - at - INTERVAL 7 DAYS
  - at + INTERVAL '25' HOUR
  - trunc(at, 'MM')
  - date_trunc('week', at)
  - date_format(at, 'yyyy-MM-dd HH:mm')
  - unix_timestamp(day) - unix_seconds(at)
  - timestamp_micros(i)
  - to_date('31/01/2024', 'dd/MM/yyyy') = to_timestamp('2024-01-31')
  - try_to_timestamp(dated, 'yyyyMMdd')
  - day < current_date()
  # Nested values
  - cardinality(items)
  - size(items) > 1 AND items[1] = element_at(items, 2)
  - array_contains(items, 2)
  - exists(items, x -> x > i) OR forall(array(i, j), x -> x > 0)
  - size(filter(items, x -> x IS NULL))
  - place.city
queries:
  - SELECT min(d), max(d), count(DISTINCT d), count(DISTINCT i, j), count_if(flag), min(s), max(s) FROM t
  - SELECT sum(i), sum(m) / count(*), avg(m), mean(i), sum(d) FILTER (WHERE d BETWEEN 1 AND 3) FROM t
  - SELECT bool_and(flag), every(i > -9), bool_or(flag), any(flag), some(i > 99) FROM t
  - SELECT round(stddev(i) + stddev_samp(j) + std(i) + stddev_pop(i) + variance(i) + var_samp(j) + var_pop(i), 6) FROM t
  - SELECT round(percentile(i, 0.5), 6), round(percentile(j, 0.9), 6) FROM t
  - SELECT d, min(d), max(d), count(*) AS n FROM t GROUP BY 1 HAVING n > 1
  - SELECT d FROM t UNION SELECT d2 FROM t EXCEPT SELECT 2.5
  - SELECT DISTINCT d FROM t ORDER BY d DESC LIMIT 3
  - SELECT i FROM t WHERE j = 25 ORDER BY s DESC
  - SELECT count(*) FROM t a JOIN t b ON a.d = b.d2
  - WITH low AS (SELECT DISTINCT i FROM t WHERE i < 2) SELECT * FROM low FULL JOIN (SELECT DISTINCT j AS i FROM t) USING (i)
  - SELECT count(*) FROM t a WHERE NOT EXISTS (SELECT 1 FROM t b WHERE b.i = a.i + 1) AND j > (SELECT avg(j) FROM t)
  - SELECT count(*) FROM t WHERE i NOT IN (SELECT j + 1 FROM t)
  - SELECT count(*) FROM t WHERE i NOT IN (SELECT j + 1 FROM t WHERE j > 0) AND d IN (SELECT -d FROM t)
  - >-
    SELECT row_number() OVER (PARTITION BY d ORDER BY row), rank() OVER (ORDER BY d), dense_rank() OVER (ORDER BY i DESC),
    lag(i) OVER (ORDER BY row), lead(i) OVER (ORDER BY row), sum(i) OVER (PARTITION BY j) FROM t
# These expressions must be errors on Sail, as they are on Spark. Sail by itself would return a value for them.
errors:
  - i + 2147483647 > 0
  - l * 2 > 0
  - floor(d) > 0
  - CAST(digits AS BOOLEAN)
# These expressions must be refused on Sail, because its answer could differ or the package cannot translate them.
refused:
  - timestampdiff(HOUR, at, at) = 0
  - CAST(d AS STRING) = ''
  - initcap(s) = s
  - substring(s, i) = ''
  - fine = l
  - items = items
  - at + INTERVAL 1 MONTH > at
  - try_cast(concat(i, 'd') AS DOUBLE) > 0
  - year(at + INTERVAL 36525 DAYS) > 0
  - s RLIKE 'a(?!b)'
  - s RLIKE '(a)\\1'
  - s RLIKE 'a++'
  - s RLIKE '(?m)^b'
  - s RLIKE '\\ba'
  - i & 1 = 0
