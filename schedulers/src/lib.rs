//! The queue tree, its limits and orderings, and the choice of nodes.
