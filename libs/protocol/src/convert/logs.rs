use spinnery_records::{LogReport, LogRules};

use crate::{Exception, enumeration, field, known, wire};

impl From<&LogRules> for wire::LogRules {
    fn from(rules: &LogRules) -> Self {
        wire::LogRules {
            include: rules.include.clone(),
            exclude: rules.exclude.clone(),
            rolled_include: rules.rolled_include.clone(),
            rolled_exclude: rules.rolled_exclude.clone(),
            policy: rules.policy.clone(),
            policy_parameters: rules.policy_parameters.clone(),
            ..Default::default()
        }
    }
}

impl wire::LogRules {
    /// As in `LogAggregationContextPBImpl`, an absent field does not take the schema's default.
    pub fn decode(&self) -> LogRules {
        LogRules {
            include: self.include.clone(),
            exclude: self.exclude.clone(),
            rolled_include: self.rolled_include.clone(),
            rolled_exclude: self.rolled_exclude.clone(),
            policy: self.policy.clone(),
            policy_parameters: self.policy_parameters.clone(),
        }
    }
}

impl From<&LogReport> for wire::LogReport {
    fn from(report: &LogReport) -> Self {
        wire::LogReport {
            application: field(report.application),
            status: enumeration(report.status),
            diagnostics: Some(report.diagnostics.clone()),
            ..Default::default()
        }
    }
}

impl wire::LogReport {
    pub fn decode(&self) -> Result<LogReport, Exception> {
        Ok(LogReport {
            application: self.application.decode(),
            status: known(self.status)?.into(),
            diagnostics: self.diagnostics.clone().unwrap_or_default(),
        })
    }
}
