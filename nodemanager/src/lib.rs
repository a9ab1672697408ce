//! The NodeManager: localizes, launches and watches containers.
