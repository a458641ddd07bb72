"""Which edges does the data support? `engine` finds a graph, and `graph_check` tests one."""
