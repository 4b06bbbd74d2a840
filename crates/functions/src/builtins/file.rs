//! Functions on files and paths.

use std::io::{self, ErrorKind, Read};
use std::path::Path;

use purlin_value::{Type, Value};

use super::string;
use crate::call::Call;
use crate::limits::{MAX_TEXT, check_text};
use crate::{CallError, FileKind, Function, base64, glob, path};

pub(super) fn functions() -> Vec<Function> {
    let marked_path = || [string("path").or_marked()];
    vec![
        Function::new(
            "abspath",
            "Makes a path absolute, starting from the root module's folder.",
            [string("path")],
            Type::String,
            absolute_path,
        ),
        Function::new(
            "basename",
            "Returns the last part of a path.",
            [string("path")],
            Type::String,
            |call| Ok(path::base_name(call.str(0)).into()),
        ),
        Function::new(
            "dirname",
            "Returns all but the last part of a path.",
            [string("path")],
            Type::String,
            |call| Ok(path::dir_name(call.str(0)).into()),
        ),
        Function::new("file", "Reads a text file.", marked_path(), Type::String, |call| {
            Ok(Value::from(read_text(call)?).with_marks(call.marks()))
        }),
        Function::new(
            "filebase64",
            "Reads a file as Base64.",
            marked_path(),
            Type::String,
            |call| Ok(Value::from(base64::encode(read(call)?)).with_marks(call.marks())),
        ),
        Function::new(
            "fileexists",
            "Tells whether there is a file at a path.",
            marked_path(),
            Type::Bool,
            file_exists,
        ),
        Function::new(
            "fileset",
            "Finds the files under a folder that match a pattern.",
            [string("path").or_marked(), string("pattern").or_marked()],
            Type::set(Type::String),
            file_set,
        ),
        Function::new(
            "pathexpand",
            "Replaces a leading ~ by the home folder.",
            [string("path")],
            Type::String,
            |call| expand_home(call).map(Value::from),
        ),
    ]
}

/// Opens the file that the first argument names.
pub(super) fn open(call: &Call) -> Result<Box<dyn Read>, CallError> {
    call.context
        .host()
        .open(Path::new(&path::clean(&expand_home(call)?)))
        .map_err(|error| unreadable(call, error))
}

pub(super) fn unreadable(call: &Call, error: io::Error) -> CallError {
    match error.kind() {
        ErrorKind::NotFound => {
            call.reject(0, "names no file; files are read before any resource is created")
        }
        _ => call.reject(0, format!("cannot be read ({error})")),
    }
}

pub(super) fn read_text(call: &Call) -> Result<String, CallError> {
    String::from_utf8(read(call)?).map_err(|_| {
        call.reject(0, "names a file that is not UTF-8 text; filebase64 reads any file")
    })
}

fn read(call: &Call) -> Result<Vec<u8>, CallError> {
    let mut bytes = Vec::new();
    open(call)?
        .take(MAX_TEXT as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(call, error))?;
    check_text(0, bytes.len(), 1)?;
    Ok(bytes)
}

fn expand_home(call: &Call) -> Result<String, CallError> {
    let Some(rest) = call.str(0).strip_prefix('~') else { return Ok(call.str(0).to_owned()) };
    if !rest.is_empty() && !rest.starts_with(['/', '\\']) {
        return Err(call.reject(0, "names another user's home folder, which is not supported"));
    }
    let home = call
        .context
        .host()
        .home_dir()
        .map_err(|error| CallError::at(0, format!("cannot expand ~: {error}")))?;
    Ok(path::join(&home.to_string_lossy(), rest))
}

fn root_dir<'a>(call: &Call<'a>) -> Result<&'a Path, CallError> {
    call.context.host().root_dir().map_err(|error| CallError::new(error.to_string()))
}

fn absolute_path(call: &Call) -> Result<Value, CallError> {
    let start = if call.str(0).starts_with('/') { Path::new("/") } else { root_dir(call)? };
    Ok(path::join(&start.to_string_lossy(), call.str(0)).into())
}

fn file_exists(call: &Call) -> Result<Value, CallError> {
    let exists = match call.context.host().kind(Path::new(&path::clean(&expand_home(call)?))) {
        Ok(FileKind::File) => true,
        Ok(FileKind::Folder) => return Err(call.reject(0, "names a folder, not a file")),
        Ok(FileKind::Other) => {
            return Err(call.reject(0, "names a device, pipe or socket, not a file"));
        }
        Err(error) if error.kind() == ErrorKind::NotFound => false,
        Err(error) => return Err(unreadable(call, error)),
    };
    Ok(Value::from(exists).with_marks(call.marks()))
}

fn file_set(call: &Call) -> Result<Value, CallError> {
    // The search takes an unreadable folder for an empty one, so a host's refusal must show first.
    root_dir(call)?;
    let (host, folder) = (call.context.host(), call.str(0));
    let found = glob::find(host, &path::join(folder, call.str(1)))
        .map_err(|problem| call.reject(1, problem))?;
    let mut files = Vec::new();
    for found in found {
        let blame = |problem: &str| {
            CallError::at(1, format!("matches a path that {problem}")).detail(&found)
        };
        if host
            .kind(Path::new(&found))
            .map_err(|error| blame(&format!("cannot be read ({error})")))?
            == FileKind::File
        {
            files.push(
                path::relative(folder, &found)
                    .ok_or_else(|| blame("has no form relative to the folder"))?
                    .into(),
            );
        }
    }
    Ok(Value::set(Type::String, files).with_marks(call.marks()))
}
