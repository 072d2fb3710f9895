apiVersion: v2
name: shop
version: 1.0.0
description: Three pods behind a Service, selected by app=shop.
