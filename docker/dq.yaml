# The demo's sources, with alerts to the compose file's mail catcher.
sources:
  flights: {path: data/flights.csv, options: {nullValue: NA}}
  airports: {path: data/airports.csv, options: {nullValue: NA}}
  airlines: {path: data/airlines.csv, options: {nullValue: NA}}
  planes: {path: data/planes.csv, options: {nullValue: NA}}
listeners:
  - type: email
    host: mail
    port: 1025
    security: none
    sender: dq@example.com
    to: team@example.com
    events: [failure, warning, recovery]
