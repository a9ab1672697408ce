//! Tests of the commands on a Kerberized cluster, with a real KDC.

mod check;
mod cluster;
mod refusals;
mod site;
mod tokens;
