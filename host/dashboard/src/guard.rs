//! Who may ask, and the headers that every answer carries.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use operon_core::digest::Digest;

use crate::site::Site;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; img-src data:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'; \
         require-trusted-types-for 'script'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// The Host keeps out a name that is pointed at loopback, and the Origin any other page.
pub async fn own_page_only(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let host = header(&request, header::HOST).unwrap_or_default();
    let is_ours = [site.address.to_string(), format!("localhost:{}", site.address.port())]
        .iter()
        .any(|own| own == host || own.strip_suffix(":80") == Some(host));
    let is_foreign =
        header(&request, header::ORIGIN).is_some_and(|origin| origin.strip_prefix("http://") != Some(host));
    let mut response = if is_ours && !is_foreign {
        next.run(request).await
    } else {
        (StatusCode::FORBIDDEN, "This is served only to its own page, at its own address").into_response()
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A cookie would be sent to every port of this machine, so the token travels in the address and then in a header.
pub async fn with_token(State(site): State<Arc<Site>>, request: Request, next: Next) -> Response {
    let given = match request.uri().path() {
        "/" => request.uri().query().and_then(|query| query.strip_prefix("token=")),
        _ => header(&request, header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer ")),
    };
    // Digests are compared, so that the time taken says nothing of the token.
    if given.map(Digest::of) != Some(Digest::of(&site.token)) {
        return (StatusCode::UNAUTHORIZED, "Open the address that `operon ui` printed, with its token").into_response();
    }
    next.run(request).await
}
