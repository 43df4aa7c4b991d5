---
# Source: old/templates/web.yaml
apiVersion: extensions/v1beta1
kind: Deployment
metadata: {name: web}
spec:
  rollbackTo: {revision: 0}
  template:
    metadata: {labels: {app: web, canary: "no"}}
    spec:
      containers: [{name: web, image: "registry.invalid/web:1"}]
---
apiVersion: v1
kind: List
items:
  - apiVersion: extensions/v1beta1
    kind: Ingress
    metadata: {name: web}
    spec:
      backend: {serviceName: web, servicePort: http}
      rules: [{http: {paths: [{path: /, backend: {serviceName: web, servicePort: 80}}]}}]
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: web}}
---
apiVersion: autoscaling/v2beta1
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}
  maxReplicas: 3
  metrics:
    - {type: Resource, resource: {name: cpu, targetAverageUtilization: 80}}
    - {type: Pods, pods: {metricName: hits, targetAverageValue: 1k}}
    - {type: Object, object: {metricName: hits, target: {kind: Service, name: web}, targetValue: 2k}}
    - {type: External, external: {metricName: queue, metricSelector: {matchLabels: {a: b}}, targetValue: 3}}
---
apiVersion: apiextensions.k8s.io/v1beta1
kind: CustomResourceDefinition
metadata: {name: buoys.removed.example}
spec:
  group: removed.example
  version: v1
  names: {kind: Buoy, plural: buoys}
  subresources: {status: {}}
  additionalPrinterColumns: [{name: Colour, type: string, JSONPath: .spec.colour}]
  validation: {openAPIV3Schema: {properties: {spec: {type: object}}}}
---
apiVersion: policy/v1beta1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {minAvailable: 1, selector: {}}
---
apiVersion: extensions/v1beta1
kind: PodSecurityPolicy
metadata: {name: web}
