store: sqlite:///dq.db
sources:
  flights: {path: data/flights.csv, options: {nullValue: NA}}
  airports: {path: data/airports.csv, options: {nullValue: NA}}
  airlines: {path: data/airlines.csv, options: {nullValue: NA}}
  planes: {path: data/planes.csv, options: {nullValue: NA}}
