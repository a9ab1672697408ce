//! Hadoop's configuration files as typed settings.
