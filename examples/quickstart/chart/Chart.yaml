apiVersion: v1
name: hello
description: A web server with one page
version: 0.1.0
appVersion: "1.29"
