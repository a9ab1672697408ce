//! TLS for the web ports and their clients, from Java's keystores.
