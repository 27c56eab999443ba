-- A bank's export of card payments: quoted commas and quotes, accents, and columns that are mostly empty.
SELECT
    'PAY-' || lpad(i::TEXT, CASE WHEN chance(i, 1, 0.0003) THEN 9 ELSE 10 END, '0') AS payment_id,
    strftime(moment, '%Y-%m-%dT%H:%M:%SZ') AS booked_at,
    CASE WHEN chance(i, 2, 0.98) THEN moment::DATE + (zipf(i, 3, 4) - 1 - 3 * chance(i, 4, 0.001)::INT)::INT END
        AS value_date,
    CASE WHEN chance(i, 5, 0.999) THEN
        skewed(i, 6, ['DE', 'FR', 'NL', 'ES', 'IT', 'AT']) || CASE WHEN chance(i, 7, 0.002) THEN ' ' ELSE '' END
        || (10 + below(i, 8, 89)) || lpad((hash(below(i, 9, 400000)) // 100)::TEXT, 18, '0')
    END AS account,
    ['Market ', 'Café ', 'Fuel, Food & Co ', 'The "Corner" Shop ', 'Bäckerei '][1 + merchant_rank % 5] || merchant_rank
        AS merchant,
    CASE WHEN chance(i, 10, 0.0004) THEN 'eur' ELSE currency END AS currency,
    (exp(3 + 1.5 * normal(i, 11)) * CASE WHEN is_refund <> chance(i, 12, 0.0006) THEN -1 ELSE 1 END)::DECIMAL(12, 2)
        AS amount,
    CASE WHEN currency = 'EUR' OR chance(i, 13, 0.002) THEN NULL WHEN chance(i, 14, 0.01) THEN 'NaN'
        ELSE round(exp(0.3 * normal(i, 15)), 6)::TEXT END AS fx_rate,
    is_refund,
    skewed(i, 16, ['terminal', 'online', 'wallet', 'atm', 'phone']) AS channel,
    CASE WHEN chance(i, 17, 0.55) THEN (1000 + below(i, 18, 98000))::TEXT END AS postcode,
    CASE WHEN chance(i, 19, 0.1) THEN 1 + below(i, 20, 25) END AS instalments,
    CASE WHEN chance(i, 21, 0.2) THEN 'Invoice ' || below(i, 22, 1000000) || repeat(', part paid', zipf(i, 23, 7) - 1) END
        AS memo
FROM (
    SELECT
        i,
        TIMESTAMP '2026-01-01' + to_seconds(below(i, 24, 90 * 86400)) AS moment,
        zipf(i, 25, 30000) AS merchant_rank,
        CASE WHEN chance(i, 26, 0.85) THEN 'EUR' ELSE skewed(i, 27, ['USD', 'GBP', 'CHF', 'PLN', 'SEK']) END AS currency,
        chance(i, 28, 0.03) AS is_refund
    FROM numbers
)
