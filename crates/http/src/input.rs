//! Extractors for a request's body, query and path, with errors that name the field.

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use serde::Deserializer;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::timeout;

use crate::error::{Code, Error, Result};
use crate::limits::{BODY_TIMEOUT, MAX_BODY};

/// Deserialises a part of a request. `what` names that part in the error.
pub fn typed<'de, T: DeserializeOwned>(what: &str, from: impl Deserializer<'de>) -> Result<T> {
    serde_path_to_error::deserialize(from).map_err(|error| {
        Error::malformed(format!("the {what} is wrong: {:.400}", error.to_string()))
    })
}

/// The request's `Content-Type`, in lower case and without parameters.
pub fn media_type(headers: &HeaderMap) -> String {
    let whole = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
    whole.and_then(|whole| whole.split(';').next()).unwrap_or_default().trim().to_ascii_lowercase()
}

/// Reads a whole body, with limits on its size and on the time that it takes.
pub async fn bytes(body: Body, max_bytes: usize) -> Result<Bytes> {
    let too_large = || {
        Error::new(
            Code::TooLarge,
            format!("this request's body may hold {max_bytes} bytes at most"),
        )
    };
    if body.size_hint().lower() > max_bytes as u64 {
        return Err(too_large());
    }
    let too_slow =
        |_| Error::new(Code::TooSlow, format!("a body must come within {BODY_TIMEOUT:?}"));
    timeout(BODY_TIMEOUT, axum::body::to_bytes(body, max_bytes))
        .await
        .map_err(too_slow)?
        .map_err(|_| too_large())
}

pub fn json(bytes: &[u8]) -> Result<Value> {
    serde_json::from_slice(bytes)
        .map_err(|error| Error::malformed(format!("the body is not JSON: {error}")))
}

/// The fields that hold a function's arguments, in which [`floats_to_integers`] must not change
/// numbers.
const ARGUMENT_FIELDS: [&str; 2] = ["args", "kwargs"];

/// Turns numbers such as `2.0` into integers, because JSON Schema counts them as integers.
fn floats_to_integers(value: &mut Value) {
    if let Value::Object(fields) = value {
        fields.values_mut().for_each(floats_to_integers);
    } else if let Some(number) = value.as_f64().filter(|_| value.is_f64())
        && number as u64 as f64 == number
    {
        *value = (number as u64).into();
    }
}

/// A body that is a JSON object.
pub struct Object<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Object<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        if media_type(request.headers()) != "application/json" {
            return Err(Error::new(
                Code::WrongMediaType,
                "send JSON, with `Content-Type: application/json`",
            ));
        }
        match json(&bytes(request.into_body(), MAX_BODY).await?)? {
            Value::Object(mut fields) => {
                let own =
                    fields.iter_mut().filter(|(name, _)| !ARGUMENT_FIELDS.contains(&name.as_str()));
                own.for_each(|(_, value)| floats_to_integers(value));
                typed("body", Value::Object(fields)).map(Self)
            }
            _ => Err(Error::malformed("the body must be a JSON object")),
        }
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        typed("query", serde_urlencoded::Deserializer::new(pairs)).map(Self)
    }
}

pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(value)) => Ok(Self(value)),
            Err(error) => {
                Err(Error::malformed(format!("the path is wrong: {:.400}", error.body_text())))
            }
        }
    }
}
