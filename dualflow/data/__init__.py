"""The core types: a table, a graph, the task posed on them, and its windows."""
