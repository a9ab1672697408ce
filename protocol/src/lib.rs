//! Hadoop RPC, SASL and tokens.
