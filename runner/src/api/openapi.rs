//! The spool's OpenAPI description, from the types that its handlers take and give.

use axum::Json;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::response::Sse;
use bid_core::api::{CALLER, ErrorBody};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::table::Route;
use super::wire::{Body, Caller, Named, Parameters, Refusal, Unrestricted};

const ABOUT: &str = "HTTP on the Unix socket `spool/socket`, with the content of `spool/token` as the bearer token. \
    Later releases add routes, fields and values of enumerations, and change none.";

pub fn openapi() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|it| it.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for Route { path, summary, endpoint } in super::routes::all().0 {
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = |name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}});
        let words = path.split('/').skip(2).map(|part| part.trim_matches(['{', '}']));
        let id = Vec::from_iter([endpoint.method].into_iter().chain(words)).join("_");
        let mut operation = Operation {
            generator: &mut generator,
            parameters: names.map(in_path).collect(),
            fields: json!({"operationId": id, "summary": summary}),
        };
        (endpoint.describe)(&mut operation);
        operation.parameters.push(json!({"$ref": "#/components/parameters/caller"}));
        operation.fields["parameters"] = operation.parameters.into();
        operation.fields["responses"]["default"] = json!({"$ref": "#/components/responses/refusal"});
        paths[path][endpoint.method] = operation.fields;
    }
    let refusal =
        json!({"description": "A refusal. Only its code is stable.", "content": content::<ErrorBody>(&mut generator)});
    let caller = "The task that makes the request, and whose grant it is held to";
    json!({
        "openapi": "3.1.0",
        "info": {"title": "BID", "version": "1", "description": ABOUT},
        "servers": [{"url": "http://bid"}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "parameters": {"caller": {"name": CALLER, "in": "header", "description": caller, "schema": {"type": "string"}}},
            "responses": {"refusal": refusal},
            "schemas": generator.take_definitions(true),
        },
    })
}

fn content<T: JsonSchema>(generator: &mut SchemaGenerator) -> Value {
    json!({"application/json": {"schema": generator.subschema_for::<T>()}})
}

pub struct Operation<'a> {
    generator: &'a mut SchemaGenerator,
    parameters: Vec<Value>,
    fields: Value,
}

/// A handler, whose arguments are `T` as axum lists them.
pub trait Signature<T> {
    fn describe(operation: &mut Operation);
}

/// An argument of a handler, or its result.
trait Part {
    fn describe(_: &mut Operation) {}
}

macro_rules! signature {
    ($($argument:ident),+) => {
        impl<H, M, F, $($argument: Part),+> Signature<(M, $($argument),+)> for H
        where
            H: FnOnce($($argument),+) -> F,
            F: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)+
                F::Output::describe(operation);
            }
        }
    };
}

signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);

impl<T> Part for State<T> {}
impl<T> Part for Path<T> {}
impl Part for Named {}
impl Part for Caller {}
impl Part for Unrestricted {}
impl Part for HeaderMap {}

impl<T: JsonSchema> Part for Body<T> {
    fn describe(operation: &mut Operation) {
        operation.fields["requestBody"] = json!({"content": content::<T>(operation.generator)});
    }
}

impl<T: JsonSchema> Part for Parameters<T> {
    fn describe(operation: &mut Operation) {
        let all = T::json_schema(operation.generator).to_value();
        for (name, schema) in all["properties"].as_object().into_iter().flatten() {
            let required = all["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
            operation.parameters.push(json!({"name": name, "in": "query", "required": required, "schema": schema}));
        }
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.fields["responses"]["200"] =
            json!({"description": "Done", "content": content::<T>(operation.generator)});
    }
}

impl<S> Part for Sse<S> {
    fn describe(operation: &mut Operation) {
        operation.parameters.push(json!({"name": "last-event-id", "in": "header", "schema": {"type": "integer"}}));
        let content = json!({"text/event-stream": {"schema": {"type": "string"}}});
        operation.fields["responses"]["200"] = json!({"description": "Server-sent events", "content": content});
    }
}

impl<T: Part> Part for Result<T, Refusal> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}
