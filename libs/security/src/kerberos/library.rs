//! The calls into `libgssapi_krb5` (RFC 2744), each behind a safe function, and owners for the
//! handles that they return. This is the crate's only unsafe code.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use std::time::Duration;

use super::KerberosError;

const LIBRARY_FILE: &str = "libgssapi_krb5.so.2";

/// The DER contents of object identifiers.
const KERBEROS_MECHANISM: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// The mistaken identifier that Windows also uses for Kerberos.
const MICROSOFT_KERBEROS_MECHANISM: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
const SPNEGO_MECHANISM: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME_TYPE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
const HOST_BASED_NAME_TYPE: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x01\x04";

const COMPLETE: u32 = 0;
const CONTINUE_NEEDED: u32 = 1;
const MAJOR_STATUS: c_int = 1;
const MINOR_STATUS: c_int = 2;
const INDEFINITE: u32 = u32::MAX;

pub(super) const MUTUAL_FLAG: u32 = 2;
pub(super) const REPLAY_FLAG: u32 = 4;
pub(super) const SEQUENCE_FLAG: u32 = 8;
pub(super) const CONFIDENTIALITY_FLAG: u32 = 16;
pub(super) const INTEGRITY_FLAG: u32 = 32;

type Handle = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    value: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    elements: *const u8,
}

#[repr(C)]
struct OidSet {
    count: usize,
    elements: *const Oid,
}

#[repr(C)]
struct KeyValue {
    key: *const c_char,
    value: *const c_char,
}

#[repr(C)]
struct KeyValueSet {
    count: u32,
    elements: *const KeyValue,
}

/// Declares the library's functions, and loads them all.
macro_rules! functions {
    ($($name:ident($($argument:ty),*) $(-> $result:ty)?;)+) => {
        struct Library {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)+
            _loaded: libloading::Library,
        }

        fn load() -> Result<Library, libloading::Error> {
            // SAFETY: the library's initializers have no preconditions, the signatures are those
            // of its headers, and the pointers are kept together with the loaded library.
            unsafe {
                let loaded = libloading::Library::new(LIBRARY_FILE)?;
                Ok(Library { $($name: *loaded.get(stringify!($name))?,)+ _loaded: loaded })
            }
        }
    };
}

functions! {
    gss_import_name(*mut u32, *const Buffer, *const Oid, *mut Handle) -> u32;
    gss_display_name(*mut u32, Handle, *mut Buffer, *mut *const Oid) -> u32;
    gss_release_name(*mut u32, *mut Handle) -> u32;
    gss_acquire_cred_from(
        *mut u32, Handle, u32, *const OidSet, c_int, *const KeyValueSet, *mut Handle,
        *mut *const OidSet, *mut u32
    ) -> u32;
    gss_inquire_cred(*mut u32, Handle, *mut Handle, *mut u32, *mut c_int, *mut *const OidSet) -> u32;
    gss_release_cred(*mut u32, *mut Handle) -> u32;
    gss_init_sec_context(
        *mut u32, Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer,
        *mut *const Oid, *mut Buffer, *mut u32, *mut u32
    ) -> u32;
    gss_accept_sec_context(
        *mut u32, *mut Handle, Handle, *const Buffer, Handle, *mut Handle, *mut *const Oid,
        *mut Buffer, *mut u32, *mut u32, *mut Handle
    ) -> u32;
    gss_delete_sec_context(*mut u32, *mut Handle, *mut Buffer) -> u32;
    gss_wrap(*mut u32, Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer) -> u32;
    gss_unwrap(*mut u32, Handle, *const Buffer, *mut Buffer, *mut c_int, *mut u32) -> u32;
    gss_release_buffer(*mut u32, *mut Buffer) -> u32;
    gss_display_status(*mut u32, u32, c_int, *const Oid, *mut u32, *mut Buffer) -> u32;
    krb5_init_context(*mut Handle) -> i32;
    krb5_free_context(Handle);
    krb5_get_default_realm(Handle, *mut *mut c_char) -> i32;
    krb5_free_default_realm(Handle, *mut c_char);
    krb5_cc_resolve(Handle, *const c_char, *mut Handle) -> i32;
    krb5_cc_destroy(Handle, Handle) -> i32;
    krb5_cc_close(Handle, Handle) -> i32;
    krb5_get_time_offsets(Handle, *mut i32, *mut i32) -> i32;
}

fn library() -> Result<&'static Library, KerberosError> {
    static LIBRARY: LazyLock<Result<Library, libloading::Error>> = LazyLock::new(load);
    LIBRARY.as_ref().map_err(|error| {
        KerberosError(format!(
            "cannot load {LIBRARY_FILE} ({error}); install MIT Kerberos's libraries, which are in \
             the package libgssapi-krb5-2 or krb5-libs"
        ))
    })
}

impl Buffer {
    const EMPTY: Buffer = Buffer { length: 0, value: null() };

    fn borrowing(bytes: &[u8]) -> Self {
        Buffer { length: bytes.len(), value: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(elements: &'static [u8]) -> Self {
        Oid { length: elements.len() as u32, elements: elements.as_ptr() }
    }
}

impl Library {
    /// Copies a buffer that the library has filled, and frees it.
    ///
    /// # Safety
    /// The buffer must be empty, or the output of one of the library's functions.
    unsafe fn take(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.value.is_null() {
            return Vec::new();
        }
        // SAFETY: the library allocated `length` bytes at `value`, and nothing else frees them.
        unsafe {
            let bytes = std::slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }

    /// Describes a failure. The minor status is Kerberos's own, and so the more exact. Its text is
    /// kept per thread, so this must directly follow the call that failed.
    fn error(&self, major: u32, minor: u32) -> KerberosError {
        let (code, kind) = if minor == 0 { (major, MAJOR_STATUS) } else { (minor, MINOR_STATUS) };
        let mut text = Buffer::EMPTY;
        // SAFETY: every pointer is to a live local, or is null where that is allowed.
        let text = unsafe {
            (self.gss_display_status)(&mut 0, code, kind, null(), &mut 0, &mut text);
            self.take(text)
        };
        match String::from_utf8_lossy(&text).trim_end_matches('\0') {
            "" | "Success" | "Unknown error" if minor != 0 => self.error(major, 0),
            text => KerberosError(text.to_owned()),
        }
    }

    fn check(&self, major: u32, minor: u32) -> Result<(), KerberosError> {
        if major == COMPLETE { Ok(()) } else { Err(self.error(major, minor)) }
    }

    /// Runs `action` with a new `krb5_context`.
    fn with_context<T>(&self, action: impl FnOnce(Handle) -> T) -> Result<T, KerberosError> {
        let mut context = null_mut();
        // SAFETY: the pointer is to a live local.
        if unsafe { (self.krb5_init_context)(&mut context) } != 0 {
            return Err(KerberosError("krb5.conf cannot be read".into()));
        }
        let result = action(context);
        // SAFETY: the context was created above, and is not used again.
        unsafe { (self.krb5_free_context)(context) };
        Ok(result)
    }
}

/// The `default_realm` of krb5.conf. Blocking.
pub fn default_realm() -> Result<String, KerberosError> {
    let library = library()?;
    // SAFETY: the context is live. On success the realm is a C string, which is freed once copied.
    let realm = library.with_context(|context| unsafe {
        let mut realm = null_mut();
        if (library.krb5_get_default_realm)(context, &mut realm) != 0 {
            return None;
        }
        let copy = CStr::from_ptr(realm).to_string_lossy().into_owned();
        (library.krb5_free_default_realm)(context, realm);
        Some(copy)
    });
    realm?.ok_or_else(|| KerberosError("krb5.conf has no default_realm".into()))
}

/// How many seconds the KDC's clock was ahead of ours when a cache got its ticket. The library
/// notes that in the cache, and adopts it when the cache is opened.
pub(super) fn clock_offset(name: &CStr) -> Result<i32, KerberosError> {
    let library = library()?;
    // SAFETY: the context, the name and the outputs are live, and the cache is closed once.
    let offset = library.with_context(|context| unsafe {
        let mut cache = null_mut();
        if (library.krb5_cc_resolve)(context, name.as_ptr(), &mut cache) != 0 {
            return None;
        }
        let mut seconds = 0;
        (library.krb5_get_time_offsets)(context, &mut seconds, &mut 0);
        (library.krb5_cc_close)(context, cache);
        Some(seconds)
    });
    offset?.ok_or_else(|| KerberosError("the credential cache cannot be opened".into()))
}

/// Erases a credential cache and its tickets.
pub(super) fn destroy_cache(name: &CStr) {
    let Ok(library) = library() else { return };
    // SAFETY: the context and the name are live, and destroying the cache also frees its handle.
    let _ = library.with_context(|context| unsafe {
        let mut cache = null_mut();
        if (library.krb5_cc_resolve)(context, name.as_ptr(), &mut cache) == 0 {
            (library.krb5_cc_destroy)(context, cache);
        }
    });
}

/// A `gss_name_t`.
pub(super) struct Name(&'static Library, Handle);

impl Name {
    pub fn import(principal: &str) -> Result<Self, KerberosError> {
        Name::import_as(PRINCIPAL_NAME_TYPE, principal)
    }

    /// A service without a host. An acceptor with this name takes the service on any host.
    pub fn import_service(service: &str) -> Result<Self, KerberosError> {
        Name::import_as(HOST_BASED_NAME_TYPE, service)
    }

    fn import_as(name_type: &'static [u8], principal: &str) -> Result<Self, KerberosError> {
        let mut name = Name(library()?, null_mut());
        let mut minor = 0;
        let text = Buffer::borrowing(principal.as_bytes());
        let name_type = Oid::of(name_type);
        // SAFETY: every pointer is to a live local. The library copies its inputs.
        let major = unsafe { (name.0.gss_import_name)(&mut minor, &text, &name_type, &mut name.1) };
        name.0.check(major, minor).map(|()| name)
    }

    fn display(&self) -> Result<String, KerberosError> {
        let mut minor = 0;
        let mut text = Buffer::EMPTY;
        // SAFETY: the name is live or null, which the library reports. The buffer is its output.
        let (major, text) = unsafe {
            (
                (self.0.gss_display_name)(&mut minor, self.1, &mut text, null_mut()),
                self.0.take(text),
            )
        };
        self.0.check(major, minor)?;
        String::from_utf8(text).map_err(|_| KerberosError("the principal is not UTF-8".into()))
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone. A null one is ignored.
        unsafe { (self.0.gss_release_name)(&mut 0, &mut self.1) };
    }
}

/// What a credential is for. The values are those of `gss_cred_usage_t`.
#[derive(Clone, Copy)]
pub(super) enum Usage {
    Initiate = 1,
    Accept = 2,
}

/// The form of the tokens that establish a context.
#[derive(Clone, Copy)]
pub(super) enum TokenFormat {
    /// Bare Kerberos tokens, as SASL carries them.
    Kerberos,
    /// Kerberos tokens inside SPNEGO, as HTTP carries them.
    Spnego,
}

impl TokenFormat {
    fn oid(self) -> Oid {
        Oid::of(match self {
            TokenFormat::Kerberos => KERBEROS_MECHANISM,
            TokenFormat::Spnego => SPNEGO_MECHANISM,
        })
    }
}

/// A `gss_cred_id_t`.
pub(super) struct Credential(&'static Library, Handle);

impl Credential {
    /// `store` says where keys and tickets are, as pairs such as `keytab` and its path. The
    /// credential is good for bare Kerberos tokens whatever the format. Blocking.
    pub fn acquire(
        name: Option<&Name>,
        usage: Usage,
        format: TokenFormat,
        store: &[(&CStr, &CString)],
    ) -> Result<Self, KerberosError> {
        let mut credential = Credential(library()?, null_mut());
        let pairs =
            store.iter().map(|(key, value)| KeyValue { key: key.as_ptr(), value: value.as_ptr() });
        let pairs = Vec::from_iter(pairs);
        let store = KeyValueSet { count: pairs.len() as u32, elements: pairs.as_ptr() };
        let oids = [TokenFormat::Kerberos.oid(), format.oid()];
        let count = match format {
            TokenFormat::Kerberos => 1,
            TokenFormat::Spnego => 2,
        };
        let mut minor = 0;
        // SAFETY: every pointer is to something that outlives the call, or is an allowed null.
        let major = unsafe {
            (credential.0.gss_acquire_cred_from)(
                &mut minor,
                name.map_or(null_mut(), |name| name.1),
                INDEFINITE,
                &OidSet { count, elements: oids.as_ptr() },
                usage as c_int,
                &store,
                &mut credential.1,
                null_mut(),
                null_mut(),
            )
        };
        credential.0.check(major, minor).map(|()| credential)
    }

    /// The credential's principal, and how long its ticket stays valid. With a keytab, this is the
    /// call that gets the ticket. Blocking.
    pub fn inquire(&self) -> Result<(String, Duration), KerberosError> {
        let mut name = Name(self.0, null_mut());
        let mut minor = 0;
        let mut seconds = 0;
        // SAFETY: the credential is live, and the outputs are live locals or allowed nulls.
        let major = unsafe {
            (self.0.gss_inquire_cred)(
                &mut minor,
                self.1,
                &mut name.1,
                &mut seconds,
                null_mut(),
                null_mut(),
            )
        };
        self.0.check(major, minor)?;
        Ok((name.display()?, Duration::from_secs(seconds.into())))
    }
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: the handle is ours alone. A null one is ignored.
        unsafe { (self.0.gss_release_cred)(&mut 0, &mut self.1) };
    }
}

/// A `gss_ctx_id_t`.
pub(super) struct RawContext(&'static Library, Handle);

// SAFETY: the library's objects are not tied to a thread, and their owners are not `Sync`.
unsafe impl Send for RawContext {}
// SAFETY: as above.
unsafe impl Send for Credential {}
// SAFETY: as above.
unsafe impl Send for Name {}

/// The result of one step in establishing a context.
pub(super) struct Step {
    /// The token for the peer. It may be empty.
    pub output: Vec<u8>,
    pub is_complete: bool,
    pub flags: u32,
}

impl RawContext {
    pub fn new() -> Result<Self, KerberosError> {
        Ok(RawContext(library()?, null_mut()))
    }

    /// One step of the client. The first is blocking.
    pub fn initiate(
        &mut self,
        credential: &Credential,
        server: &Name,
        format: TokenFormat,
        wanted_flags: u32,
        input: &[u8],
    ) -> Result<Step, KerberosError> {
        let mut minor = 0;
        let mut flags = 0;
        let mut output = Buffer::EMPTY;
        // SAFETY: the handles are live, and every other pointer is to something that outlives the
        // call, or is an allowed null. The buffer is the library's output.
        let (major, output) = unsafe {
            let major = (self.0.gss_init_sec_context)(
                &mut minor,
                credential.1,
                &mut self.1,
                server.1,
                &format.oid(),
                wanted_flags,
                INDEFINITE,
                null_mut(),
                &Buffer::borrowing(input),
                null_mut(),
                &mut output,
                &mut flags,
                null_mut(),
            );
            (major, self.0.take(output))
        };
        if major != CONTINUE_NEEDED {
            self.0.check(major, minor)?;
        }
        Ok(Step { output, is_complete: major == COMPLETE, flags })
    }

    /// The server's only step, which also returns the client's principal. Blocking.
    pub fn accept(
        &mut self,
        credential: &Credential,
        input: &[u8],
    ) -> Result<(Step, String), KerberosError> {
        let mut client = Name(self.0, null_mut());
        let mut mechanism: *const Oid = null();
        let mut minor = 0;
        let mut flags = 0;
        let mut output = Buffer::EMPTY;
        // SAFETY: as in `initiate`.
        let (major, output) = unsafe {
            let major = (self.0.gss_accept_sec_context)(
                &mut minor,
                &mut self.1,
                credential.1,
                &Buffer::borrowing(input),
                null_mut(),
                &mut client.1,
                &mut mechanism,
                &mut output,
                &mut flags,
                null_mut(),
                null_mut(),
            );
            (major, self.0.take(output))
        };
        let not_kerberos =
            || KerberosError("the client's first token is not a Kerberos ticket".into());
        if major == CONTINUE_NEEDED {
            return Err(not_kerberos());
        }
        self.0.check(major, minor)?;
        // SAFETY: the identifier is null, or in storage that lasts at least as long as the context.
        let mechanism = unsafe {
            mechanism
                .as_ref()
                .map(|oid| std::slice::from_raw_parts(oid.elements, oid.length as usize))
        };
        if !matches!(mechanism, Some(KERBEROS_MECHANISM | MICROSOFT_KERBEROS_MECHANISM)) {
            return Err(not_kerberos());
        }
        Ok((Step { output, is_complete: true, flags }, client.display()?))
    }

    /// Returns the wrapped message, and whether it was encrypted.
    pub fn wrap(
        &mut self,
        message: &[u8],
        encrypt: bool,
    ) -> Result<(Vec<u8>, bool), KerberosError> {
        let input = Buffer::borrowing(message);
        let mut minor = 0;
        let mut is_encrypted = 0;
        let mut output = Buffer::EMPTY;
        // SAFETY: the context is live or null, which the library reports. The buffer is its output.
        let (major, output) = unsafe {
            let major = (self.0.gss_wrap)(
                &mut minor,
                self.1,
                encrypt.into(),
                0,
                &input,
                &mut is_encrypted,
                &mut output,
            );
            (major, self.0.take(output))
        };
        self.0.check(major, minor).map(|()| (output, is_encrypted != 0))
    }

    /// Returns the message, and whether it was encrypted. GSSAPI reports a replayed or reordered
    /// message only with a supplementary status, which is an error here like any other.
    pub fn unwrap(&mut self, wrapped: &[u8]) -> Result<(Vec<u8>, bool), KerberosError> {
        let input = Buffer::borrowing(wrapped);
        let mut minor = 0;
        let mut is_encrypted = 0;
        let mut output = Buffer::EMPTY;
        // SAFETY: as in `wrap`.
        let (major, output) = unsafe {
            let major = (self.0.gss_unwrap)(
                &mut minor,
                self.1,
                &input,
                &mut output,
                &mut is_encrypted,
                null_mut(),
            );
            (major, self.0.take(output))
        };
        self.0.check(major, minor).map(|()| (output, is_encrypted != 0))
    }
}

impl Drop for RawContext {
    fn drop(&mut self) {
        if !self.1.is_null() {
            // SAFETY: the handle is ours alone, and no output token is asked for.
            unsafe { (self.0.gss_delete_sec_context)(&mut 0, &mut self.1, null_mut()) };
        }
    }
}

/// The name by which the library knows a keytab file.
pub(super) fn keytab_name(path: &std::path::Path) -> Result<CString, KerberosError> {
    CString::new([b"FILE:", path.as_os_str().as_encoded_bytes()].concat())
        .map_err(|_| KerberosError("the keytab's path has a null character".into()))
}
