//! The table of routes. The server and its OpenAPI description are both made from it, so the two cannot differ.

use std::sync::Arc;

use axum::Router;
use axum::handler::Handler;
use axum::routing::{self, MethodRouter};

#[cfg(feature = "openapi")]
use super::openapi::{Operation, Signature};
use crate::Runner;

/// Only a build that writes the description needs to know a handler's types.
#[cfg(not(feature = "openapi"))]
pub trait Signature<T> {}
#[cfg(not(feature = "openapi"))]
impl<H, T> Signature<T> for H {}

pub struct Endpoint {
    handler: MethodRouter<Arc<Runner>>,
    #[cfg(feature = "openapi")]
    pub method: &'static str,
    #[cfg(feature = "openapi")]
    pub describe: fn(&mut Operation),
}

pub fn get<H: Handler<T, Arc<Runner>> + Signature<T>, T: 'static>(handler: H) -> Endpoint {
    Endpoint {
        handler: routing::get(handler),
        #[cfg(feature = "openapi")]
        method: "get",
        #[cfg(feature = "openapi")]
        describe: H::describe,
    }
}

pub fn post<H: Handler<T, Arc<Runner>> + Signature<T>, T: 'static>(handler: H) -> Endpoint {
    Endpoint {
        handler: routing::post(handler),
        #[cfg(feature = "openapi")]
        method: "post",
        #[cfg(feature = "openapi")]
        describe: H::describe,
    }
}

pub struct Route {
    pub path: &'static str,
    #[cfg_attr(not(feature = "openapi"), expect(dead_code))]
    pub summary: &'static str,
    pub endpoint: Endpoint,
}

#[derive(Default)]
pub struct Routes(pub Vec<Route>);

impl Routes {
    pub fn route(mut self, path: &'static str, summary: &'static str, endpoint: Endpoint) -> Self {
        self.0.push(Route { path, summary, endpoint });
        self
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        self
    }

    pub fn into_router(self) -> Router<Arc<Runner>> {
        self.0.into_iter().fold(Router::new(), |router, route| router.route(route.path, route.endpoint.handler))
    }
}
