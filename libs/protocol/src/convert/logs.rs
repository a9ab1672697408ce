//! Converts log aggregation's settings and reports between wire messages and records.

use spinnery_records::{LogAggregationContext, LogAggregationReport};

use crate::{Exception, enumeration, field, known, wire};

impl From<&LogAggregationContext> for wire::LogAggregationContext {
    fn from(rules: &LogAggregationContext) -> Self {
        wire::LogAggregationContext {
            include_pattern: rules.include.clone(),
            exclude_pattern: rules.exclude.clone(),
            rolled_logs_include_pattern: rules.rolled_include.clone(),
            rolled_logs_exclude_pattern: rules.rolled_exclude.clone(),
            log_aggregation_policy_class_name: rules.policy.clone(),
            log_aggregation_policy_parameters: rules.policy_parameters.clone(),
            ..Default::default()
        }
    }
}

impl wire::LogAggregationContext {
    /// As in `LogAggregationContextPBImpl`, an absent field does not take the schema's default.
    pub fn decode(&self) -> LogAggregationContext {
        LogAggregationContext {
            include: self.include_pattern.clone(),
            exclude: self.exclude_pattern.clone(),
            rolled_include: self.rolled_logs_include_pattern.clone(),
            rolled_exclude: self.rolled_logs_exclude_pattern.clone(),
            policy: self.log_aggregation_policy_class_name.clone(),
            policy_parameters: self.log_aggregation_policy_parameters.clone(),
        }
    }
}

impl From<&LogAggregationReport> for wire::LogAggregationReport {
    fn from(report: &LogAggregationReport) -> Self {
        wire::LogAggregationReport {
            application_id: field(report.application),
            log_aggregation_status: enumeration(report.status),
            diagnostics: Some(report.diagnostics.clone()),
            ..Default::default()
        }
    }
}

impl wire::LogAggregationReport {
    pub fn decode(&self) -> Result<LogAggregationReport, Exception> {
        Ok(LogAggregationReport {
            application: self.application_id.decode(),
            status: known(self.log_aggregation_status)?.into(),
            diagnostics: self.diagnostics.clone().unwrap_or_default(),
        })
    }
}
