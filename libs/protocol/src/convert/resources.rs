//! Converts resource amounts between wire messages and records.

use spinnery_records::{ResourceTypes, Resources};

use crate::{Exception, ExceptionClass, Typed, enumeration, wire};

/// Memory and vcores have fields of their own, and need no entry among the named amounts.
const BUILT_IN_TYPES: usize = 2;

impl Typed<Resources> for wire::Resource {
    fn encode(resources: &Resources, types: &ResourceTypes) -> Self {
        let long = |amount| Some(i64::try_from(amount).unwrap_or(i64::MAX));
        let own_types = types.iter().enumerate().skip(BUILT_IN_TYPES);
        let amounts = own_types.map(|(index, (name, units))| wire::resource::ResourceInformation {
            key: Some(name.to_owned()),
            value: long(resources[index]),
            units: Some(units.to_owned()),
            type_: enumeration(wire::ResourceTypes::COUNTABLE),
            ..Default::default()
        });
        Self {
            memory: long(resources.memory_mb()),
            virtual_cores: Some(i32::try_from(resources.vcores()).unwrap_or(i32::MAX)),
            resource_value_map: amounts.collect(),
            ..Default::default()
        }
    }

    fn decode(&self, types: &ResourceTypes) -> Result<Resources, Exception> {
        let mut resources = Resources::new(
            not_negative("memory-mb", self.memory())?,
            not_negative("vcores", self.virtual_cores().into())?,
        );
        // A type that the cluster lacks is ignored, as in `ResourcePBImpl.initResources`:
        // clients list every type that their own configuration declares.
        for amount in &self.resource_value_map {
            let index = types.index_of(amount.key()).filter(|&index| index >= BUILT_IN_TYPES);
            if let Some(index) = index {
                let value = not_negative(amount.key(), amount.value())?;
                resources[index] =
                    types.convert(index, value, amount.units()).map_err(|error| {
                        ExceptionClass::INVALID_RESOURCE_REQUEST
                            .with(format_args!("Invalid amount of {}: {error}", amount.key()))
                    })?;
            }
        }
        Ok(resources)
    }
}

fn not_negative(name: &str, amount: i64) -> Result<u64, Exception> {
    u64::try_from(amount).map_err(|_| {
        ExceptionClass::INVALID_RESOURCE_REQUEST.with(format_args!(
            "Invalid resource request! Cannot allocate containers as requested resource is less \
             than 0! Requested resource type=[{name}], Requested amount={amount}"
        ))
    })
}

impl wire::ResourceTypeInfo {
    pub fn list(types: &ResourceTypes) -> Vec<Self> {
        let describe = |(name, units): (&str, &str)| Self {
            name: Some(name.to_owned()),
            units: Some(units.to_owned()),
            type_: enumeration(wire::ResourceTypes::COUNTABLE),
            ..Default::default()
        };
        types.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_gpu() -> ResourceTypes {
        let mut types = ResourceTypes::default();
        types.declare("yarn.io/gpu", "").unwrap();
        types
    }

    #[test]
    fn a_type_that_the_cluster_lacks_is_ignored() {
        let mut resources = Resources::new(1024, 2);
        resources[2] = 3;
        let message = wire::Resource::encode(&resources, &with_gpu());
        assert_eq!(message.decode(&with_gpu()), Ok(resources));
        assert_eq!(message.decode(&ResourceTypes::default()), Ok(Resources::new(1024, 2)));
    }

    #[test]
    fn a_negative_amount_is_refused() {
        let message = wire::Resource { memory: Some(-1), ..Default::default() };
        let refusal = message.decode(&with_gpu()).unwrap_err();
        assert_eq!(refusal.class, ExceptionClass::INVALID_RESOURCE_REQUEST);
    }
}
