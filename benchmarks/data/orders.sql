-- TPC-H's order keys, of which it uses 8 in every 32. One in a thousand is lost.
SELECT (i + 1) // 8 * 32 + (i + 1) % 8 AS o_orderkey FROM numbers WHERE chance(i, 1, 0.999)
