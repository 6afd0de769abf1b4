//! One HTTP request, sent again for as long as the server redirects, defers or challenges it.

use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, LOCATION};
use http::{Method, Request, Response, StatusCode};
use sim_core::time::sleep;

use super::Event;
use super::exchange::Exchange;
use super::web::WebLink;
use crate::Transport;
use crate::auth::client::Challenge;
use crate::client::Error;
use crate::client::wait::back_off;
use crate::http::headers;
use crate::http::pool::{self, Reply};
use crate::http::url::Url;

/// The most redirects in a row, as in the Fetch standard.
const REDIRECT_LIMIT: usize = 20;
/// How often one request is sent again after a 429 or a 503. Its timeout usually comes first.
const DEFERRAL_LIMIT: u32 = 100;

/// How often one request is sent again with another token.
const RENEWAL_LIMIT: u32 = 3;

impl WebLink {
    /// Sends a request until it gets a final response. The response's extensions hold the [`Url`]
    /// that it came from.
    ///
    /// `prepare` completes the request at the last moment before each sending. `exchange` is the
    /// JSON-RPC request that it carries, if any, which may be cancelled between two sendings.
    pub(super) async fn fetch(
        &self,
        method: Method,
        exchange: Option<&Exchange>,
        prepare: impl Fn(&mut Request<Bytes>),
    ) -> Result<Response<Reply>, Error> {
        let (mut url, mut redirects, mut deferrals) = (self.url.clone(), 0, 0);
        let mut renewals = 0;
        loop {
            let (mut response, token) = self.send_once(&method, &url, exchange, &prepare).await?;
            let renewer = self.authorizer.as_ref().filter(|_| renewals < RENEWAL_LIMIT);
            let challenge =
                renewer.and_then(|_| Challenge::of(response.status().as_u16(), response.headers()));
            if let Some((authorizer, challenge)) = renewer.zip(challenge) {
                exchange.map(Exchange::challenged).transpose()?;
                response.into_body().read_to_end().await.ok();
                authorizer.renew(challenge, token).await?;
                renewals += 1;
                continue;
            }
            let location = self.redirect(&method, &url, &response, redirects)?;
            let pause = deferral(&response, deferrals).filter(|_| self.options.reconnects > 0);
            if location.is_none() && pause.is_none() {
                response.extensions_mut().insert(url);
                return Ok(response);
            }
            let status = response.status();
            let body = response.into_body().read_to_end().await.unwrap_or_default();
            if let Some(exchange) = exchange {
                exchange.turned_away(Error::status(status, &body))?;
            }
            if let Some(location) = location {
                (url, redirects) = (location, redirects + 1);
            }
            if let Some(pause) = pause {
                sleep(pause).await;
                (url, redirects, deferrals) = (self.url.clone(), 0, deferrals + 1);
            }
        }
    }

    /// Sends the request once. Returns the response, and the access token that was sent.
    async fn send_once(
        &self,
        method: &Method,
        url: &Url,
        exchange: Option<&Exchange>,
        prepare: impl Fn(&mut Request<Bytes>),
    ) -> Result<(Response<Reply>, Option<String>), Error> {
        let connecting = self.expired.unless(self.pool.connection(method));
        let connection = connecting.await.ok_or(Error::SessionExpired)?.map_err(Error::connect)?;
        let token = self.authorizer.as_ref().and_then(|authorizer| authorizer.token());
        if let Some(value) = token.as_ref().and_then(|it| format!("Bearer {it}").try_into().ok()) {
            self.headers.borrow_mut().insert(AUTHORIZATION, value);
        }
        let mut request = Request::new(Bytes::new());
        *request.method_mut() = method.clone();
        *request.uri_mut() = url.target.clone().into();
        *request.headers_mut() = self.headers.borrow().clone();
        prepare(&mut request);
        let in_session = match self.transport {
            Transport::HttpSse => method == Method::POST,
            Transport::StreamableHttp => request.headers().contains_key(headers::SESSION),
        };
        if let Some(exchange) = exchange {
            exchange.sending();
        }
        let mut response = connection.send(request).await.map_err(Error::io)?;
        pool::decompress(&mut response);
        if in_session && response.status() == StatusCode::NOT_FOUND {
            self.expired.raise();
            (self.sink)(Event::Expired);
            return Err(Error::SessionExpired);
        }
        Ok((response, token))
    }

    /// Where `response` sends the request, or an error for a redirect that cannot be followed.
    fn redirect(
        &self,
        method: &Method,
        url: &Url,
        response: &Response<Reply>,
        earlier: usize,
    ) -> Result<Option<Url>, Error> {
        let status = response.status().as_u16();
        let (301..=303 | 307 | 308, Some(location)) = (status, response.headers().get(LOCATION))
        else {
            return Ok(None);
        };
        let location = String::from_utf8_lossy(location.as_bytes());
        let problem = match url.join(&location).ok().filter(|next| self.is_same_origin(next)) {
            None => "is on another origin",
            Some(_) if status < 307 && method != Method::GET => "would turn the request into a GET",
            Some(_) if earlier == REDIRECT_LIMIT => "is one redirect too many",
            next => return Ok(next),
        };
        let reason = format!("the redirect to {location:?} {problem}");
        Err(Error::status(response.status(), reason.as_bytes()))
    }

    /// Whether `url` names this link's server, by its address or by the `Host` that we send.
    pub(super) fn is_same_origin(&self, url: &Url) -> bool {
        url.has_origin_of(&self.url) || url.host() == self.headers.borrow()[HOST]
    }
}

/// How long to wait before sending again, if the server says that it has not run the request.
fn deferral(response: &Response<Reply>, earlier: u32) -> Option<Duration> {
    let pause = match (response.status(), headers::retry_after(response.headers())) {
        (StatusCode::TOO_MANY_REQUESTS, None) => back_off(earlier),
        // Without `Retry-After`, a 503 may come from a proxy that had passed the request on.
        (StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE, Some(asked)) => {
            asked.max(back_off(0))
        }
        _ => return None,
    };
    (earlier < DEFERRAL_LIMIT).then_some(pause)
}
