-- A web shop's click stream, with the faults of one: clocks that are off, failed timers, values typed by people.
SELECT
    CASE WHEN chance(i, 1, 0.0001) THEN '' ELSE md5((i - chance(i, 2, 0.0005)::INT)::TEXT)::UUID::TEXT END AS event_id,
    CASE WHEN chance(i, 3, 0.0002) THEN to_timestamp(0) ELSE moment END AS occurred_at,
    moment + to_milliseconds((400 + 150 * normal(i, 4))::BIGINT) AS received_at,
    event_type,
    CASE WHEN chance(i, 5, 0.62) THEN zipf(i, 6, 2000000) END AS user_id,
    CASE WHEN chance(i, 7, 0.15) THEN
        left(md5(below(i, 8, 900000)::TEXT), 5 + below(i, 9, 12))
        || CASE WHEN chance(i, 10, 0.004) THEN ' at ' ELSE '@' END
        || skewed(i, 11, ['example.com', 'mail.example.org', 'example.net', 'post.example'])
    END AS email,
    CASE WHEN chance(i, 12, 0.03) THEN NULL WHEN chance(i, 13, 0.001) THEN 'unknown'
        ELSE chr(65 + (country_rank * 7 % 26)::INT) || chr(65 + (country_rank // 7)::INT) END AS country,
    CASE WHEN chance(i, 14, 0.0007) THEN 'Mobile' ELSE skewed(i, 15, ['mobile', 'desktop', 'tablet', 'tv']) END AS device,
    CASE WHEN chance(i, 16, 0.002) THEN 'http' ELSE 'https' END || '://shop.example/p/' || zipf(i, 17, 80000)
        || CASE WHEN chance(i, 18, 0.2) THEN '?ref=' || left(md5(i::TEXT), 10) ELSE '' END AS url,
    CASE WHEN chance(i, 19, 0.3) THEN 'https://site' || zipf(i, 20, 5000) || '.example/' END AS referrer,
    CASE WHEN chance(i, 21, 0.005) THEN '-' ELSE
        'Mozilla/5.0 (' || skewed(i, 22, ['Linux; Android 15', 'Windows NT 10.0; Win64; x64', 'iPhone', 'Macintosh'])
        || ') AppleWebKit/537.36 Chrome/' || (150 - zipf(i, 23, 40)) || '.0.' || zipf(i, 24, 30) END AS user_agent,
    skewed(i, 25, [200, 200, 200, 200, 200, 200, 304, 302, 404, 500, 0])::SMALLINT AS status_code,
    CASE WHEN chance(i, 26, 0.003) THEN 'NaN'::DOUBLE WHEN chance(i, 27, 0.95) THEN exp(5 + 1.4 * normal(i, 28)) END
        AS latency_ms,
    CASE WHEN chance(i, 29, 0.4) THEN 40 + 14 * normal(i, 30) END AS latitude,
    CASE WHEN chance(i, 29, 0.399) THEN 360 * uniform(i, 31) - 180 END AS longitude,
    CASE WHEN chance(i, 32, 0.01) THEN 'NaN'::DOUBLE ELSE pow(uniform(i, 33), 4) END AS fraud_score,
    CASE WHEN event_type = 'purchase' AND chance(i, 34, 0.998) THEN round(exp(3.5 + normal(i, 35)), 2) END AS amount,
    chance(i, 36, 0.04) AS is_bot,
    CASE WHEN chance(i, 37, 0.8) THEN chance(i, 38, 0.97) END AS has_consent
FROM (
    SELECT
        i,
        TIMESTAMPTZ '2026-03-01' + to_milliseconds(i * 50 + below(i, 39, 5000)) AS moment,
        skewed(i, 40, ['view', 'scroll', 'click', 'search', 'add_to_cart', 'login', 'purchase']) AS event_type,
        zipf(i, 41, 180) AS country_rank
    FROM numbers
)
