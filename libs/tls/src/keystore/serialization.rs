//! Reads the part of Java's object serialization that JCEKS uses: one object whose fields are
//! strings and byte arrays.
//!
//! Such a stream states no length, so it must be parsed even to find the entry after it.

use std::rc::Rc;

use super::entry::KeystoreError;
use super::input::Input;

const HEADER: [u8; 4] = [0xac, 0xed, 0, 5];
const NULL: u8 = 0x70;
const REFERENCE: u8 = 0x71;
const CLASS: u8 = 0x72;
const OBJECT: u8 = 0x73;
const STRING: u8 = 0x74;
const ARRAY: u8 = 0x75;
const END_OF_ANNOTATIONS: u8 = 0x78;
const FIRST_HANDLE: usize = 0x7e_0000;

/// A sealed key nests three deep.
const MAX_DEPTH: usize = 8;
/// A sealed key has four fields.
const MAX_FIELDS: usize = 32;

const UNEXPECTED: KeystoreError = KeystoreError::Damaged("a secret is not laid out as expected");

/// The fields of an object that are not null.
pub(super) struct Object<'a> {
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    name: &'a [u8],
    value: &'a [u8],
}

impl<'a> Object<'a> {
    pub fn field(&self, name: &str) -> Result<&'a [u8], KeystoreError> {
        let field = self.fields.iter().find(|field| field.name == name.as_bytes());
        field.map(|field| field.value).ok_or(UNEXPECTED)
    }
}

pub(super) fn read_object<'a>(input: &mut Input<'a>) -> Result<Object<'a>, KeystoreError> {
    if input.bytes(HEADER.len())? != HEADER || input.u8()? != OBJECT {
        return Err(UNEXPECTED);
    }
    let mut stream = Stream { input, handles: Vec::new() };
    let Item::Class(names) = stream.item(0)? else { return Err(UNEXPECTED) };
    // The object itself takes a handle.
    stream.handles.push(Item::Null);
    let mut fields = Vec::new();
    for &name in names.iter() {
        if let Item::Bytes(value) = stream.item(0)? {
            fields.push(Field { name, value });
        }
    }
    Ok(Object { fields })
}

#[derive(Clone)]
enum Item<'a> {
    Null,
    /// A string or a byte array.
    Bytes(&'a [u8]),
    /// The names of a class's fields, after those of its ancestors.
    Class(Rc<[&'a [u8]]>),
}

struct Stream<'a, 'b> {
    input: &'b mut Input<'a>,
    /// Everything so far, in order, since later items may refer back to it.
    handles: Vec<Item<'a>>,
}

impl<'a> Stream<'a, '_> {
    fn item(&mut self, depth: usize) -> Result<Item<'a>, KeystoreError> {
        if depth > MAX_DEPTH {
            return Err(UNEXPECTED);
        }
        let bytes = match self.input.u8()? {
            NULL => return Ok(Item::Null),
            CLASS => return self.class(depth),
            REFERENCE => {
                let index = self.input.u32()?.checked_sub(FIRST_HANDLE).ok_or(UNEXPECTED)?;
                return self.handles.get(index).cloned().ok_or(UNEXPECTED);
            }
            STRING => self.input.text()?,
            ARRAY => {
                let _class = self.item(depth + 1)?;
                self.input.blob()?
            }
            _ => return Err(UNEXPECTED),
        };
        self.handles.push(Item::Bytes(bytes));
        Ok(Item::Bytes(bytes))
    }

    fn class(&mut self, depth: usize) -> Result<Item<'a>, KeystoreError> {
        let _name = self.input.text()?;
        let _serial_version_uid = self.input.bytes(8)?;
        let _flags = self.input.u8()?;
        let handle = self.handles.len();
        self.handles.push(Item::Null);

        let mut names = Vec::new();
        for _ in 0..self.input.u16()? {
            if !matches!(self.input.u8()?, b'L' | b'[') {
                return Err(UNEXPECTED);
            }
            names.push(self.input.text()?);
            let _type_name = self.item(depth + 1)?;
        }
        if self.input.u8()? != END_OF_ANNOTATIONS {
            return Err(UNEXPECTED);
        }
        if let Item::Class(inherited) = self.item(depth + 1)? {
            names.splice(..0, inherited.iter().copied());
        }
        if names.len() > MAX_FIELDS {
            return Err(UNEXPECTED);
        }
        self.handles[handle] = Item::Class(names.into());
        Ok(self.handles[handle].clone())
    }
}
