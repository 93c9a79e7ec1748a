"""The flow table, the context around each flow, and the features of both."""
