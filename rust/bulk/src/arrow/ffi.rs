//! Columns in and out through the Arrow C data and stream interfaces.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};

use arrow_array::ffi::from_ffi_and_data_type;
pub use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow_array::{Array, ArrayRef, StringArray, make_array, new_null_array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{ArrowError, DataType, Field};
use uimessage_core::{Error, Result};

use super::{Chunks, Column};

/// `ArrowArrayStream`. The reader in `arrow_array` takes only tables, and a column is no table.
#[repr(C)]
pub struct ArrowStream {
    get_schema: Option<unsafe extern "C" fn(*mut Self, *mut FFI_ArrowSchema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Self, *mut FFI_ArrowArray) -> c_int>,
    get_last_error: Option<unsafe extern "C" fn(*mut Self) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut Self)>,
    private_data: *mut c_void,
}

// SAFETY: the interface lets a stream be used from any thread, by one at a time.
unsafe impl Send for ArrowStream {}

impl ArrowStream {
    fn check(&mut self, status: Option<c_int>) -> Result<()> {
        if status == Some(0) {
            return Ok(());
        }
        // SAFETY: the last call failed, so this one is allowed. It gives null, or a C string that lasts
        // until the next call.
        let detail = unsafe {
            let detail = self.get_last_error.map(|get| get(self)).filter(|text| !text.is_null());
            detail.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()).unwrap_or_default()
        };
        Err(Error::protocol(format!(
            "the column's source failed: {}",
            detail.lines().next().unwrap_or_default()
        )))
    }
}

fn failed(error: ArrowError) -> Error {
    Error::validation(format!("not a sound Arrow column: {error}"))
}

fn used() -> Error {
    Error::validation("this Arrow data has been read already")
}

/// The type with the same layout whose values are bytes; `None` unless the values are text or bytes, if
/// only as the one column of a table. Text that is not UTF-8 is then the fault of its row alone.
fn as_bytes(kind: &DataType) -> Option<DataType> {
    Some(match kind {
        DataType::Utf8 => DataType::Binary,
        DataType::LargeUtf8 => DataType::LargeBinary,
        DataType::Utf8View => DataType::BinaryView,
        DataType::Dictionary(keys, values) => DataType::Dictionary(keys.clone(), Box::new(as_bytes(values)?)),
        DataType::Struct(fields) if fields.len() == 1 => match as_bytes(fields[0].data_type())? {
            DataType::Null => DataType::Null,
            only => DataType::Struct(vec![Field::new("", only, true)].into()),
        },
        _ if kind.is_binary() || kind.is_null() => kind.clone(),
        _ => return None,
    })
}

fn readable_type(schema: &FFI_ArrowSchema) -> Result<DataType> {
    let kind = DataType::try_from(schema).map_err(failed)?;
    as_bytes(&kind).ok_or_else(|| {
        let found = match &kind {
            DataType::Struct(fields) if fields.len() != 1 => {
                format!("a table of {} columns; select one", fields.len())
            }
            other => uimessage_core::error::excerpt(&other.to_string()),
        };
        Error::validation(format!("expected strings or binary values of JSON, got {found}")).at("column")
    })
}

/// Checks every offset, view and dictionary key, since Arrow's accessors trust them.
///
/// # Safety
/// `array` must follow the C data interface, and have the layout of this type.
unsafe fn import(array: FFI_ArrowArray, kind: &DataType) -> Result<ArrayRef> {
    if kind.is_null() {
        // Libraries disagree on the buffers of this type, and it needs none.
        return Ok(new_null_array(kind, array.len()));
    }
    // SAFETY: the caller's promise covers the pointers. What they point to is checked before any use.
    let data = unsafe { from_ffi_and_data_type(array, kind.clone()) }.map_err(failed)?;
    data.validate_full().map_err(failed)?;
    Ok(make_array(data))
}

/// Takes the array over, and leaves it released.
///
/// # Safety
/// Both must point to structures of the C data interface that belong together.
pub unsafe fn import_array(schema: *const FFI_ArrowSchema, array: *mut FFI_ArrowArray) -> Result<Chunks> {
    // SAFETY: the caller's promise.
    unsafe {
        let array = FFI_ArrowArray::from_raw(array);
        if array.is_released() {
            return Err(used());
        }
        Ok(Chunks(vec![import(array, &readable_type(&*schema)?)?]))
    }
}

/// Reads the stream to its end. Its owner still has to release it.
///
/// # Safety
/// `stream` must follow the C stream interface.
pub unsafe fn import_stream(
    stream: &mut ArrowStream,
    tick: &mut dyn FnMut() -> Result<()>,
) -> Result<Chunks> {
    stream.release.ok_or_else(used)?;
    let (mut schema, mut chunks) = (FFI_ArrowSchema::empty(), Vec::new());
    // SAFETY: the stream is live, and `schema` is an empty structure for it to fill.
    let status = stream.get_schema.map(|get| unsafe { get(stream, &mut schema) });
    stream.check(status)?;
    let kind = readable_type(&schema)?;
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as for the schema.
        let status = stream.get_next.map(|get| unsafe { get(stream, &mut array) });
        stream.check(status)?;
        if array.is_released() {
            return Ok(Chunks(chunks));
        }
        // SAFETY: each array of a stream has the layout of its schema.
        chunks.push(unsafe { import(array, &kind) }?);
        tick()?;
    }
}

/// The column as `large_string`, or as `string` if that is requested and it fits. The text is not copied.
pub fn export(
    column: &Column,
    requested: Option<&FFI_ArrowSchema>,
) -> Result<(FFI_ArrowSchema, FFI_ArrowArray)> {
    let large = &column.0;
    let data = match requested.map(DataType::try_from) {
        Some(Ok(DataType::Utf8)) if i32::try_from(large.values().len()).is_ok() => {
            let offsets = OffsetBuffer::new(large.offsets().iter().map(|&offset| offset as i32).collect());
            StringArray::try_new(offsets, large.values().clone(), large.nulls().cloned())
                .map_err(failed)?
                .into_data()
        }
        _ => large.to_data(),
    };
    let schema = FFI_ArrowSchema::try_from(Field::new("", data.data_type().clone(), true)).map_err(failed)?;
    Ok((schema, FFI_ArrowArray::new(&data)))
}
