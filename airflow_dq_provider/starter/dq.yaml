# Relative paths start at this file.
store: {url: "sqlite:///dq.db"}
sources:
  customers: data/customers.csv
  orders: data/orders.csv
