{{- if include "fleetgate.takesCommands" . }}
{{- $name := include "fleetgate.name" . }}
{{- $namespace := .Release.Namespace }}
{{- $services := dict (printf "%s-commands" $name) false (printf "%s-commands-any" $name) true }}
{{- /* The second is tried when no replica is ready, so that `status` can say why. */}}
{{- range $service, $withUnready := $services }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" $service) | nindent 2 }}
    fleetgate.io/commands: {{ quote $name }}
spec:
  clusterIP: None
  publishNotReadyAddresses: {{ $withUnready }}
  selector:
    {{- include "fleetgate.selector" (list $ "controller") | nindent 4 }}
  ports:
    - {name: relay, port: 10253, targetPort: relay}
{{- end }}
{{- range $role, $verbs := dict "viewer" (list "get") "operator" (list "get" "update") }}
{{- $account := printf "%s-%s" $name $role }}
{{- $right := dict "apiGroups" (list "fleetgate.io") "resources" (list "fleets") "verbs" $verbs }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" $account) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" (printf "%s-account" $account)) | nindent 2 }}
rules:
  - {{ toJson $right }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" (printf "%s-account" $account)) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}-account}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $namespace }}}
---
# The one to bind people and pipelines to.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" $account) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services]
    verbs: [list]
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: [{{ range $service, $_ := $services }}"https:{{ $service }}:relay", {{ end }}]
    verbs: [create]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: {{ list (printf "%s-viewer" $name) $account | uniq | toJson }}
    verbs: [create]
{{- with get $.Values.commands (printf "%ss" $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fleetgate.metadata" (list $ "commands" $account) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $account }}}
subjects: {{ toJson . }}
{{- end }}
{{- end }}
{{- if not (include "fleetgate.lacksAdmissionPolicies" .) }}
{{- $policy := printf "%s-commands" (include "fleetgate.clusterName" .) }}
---
# Fleetgate takes a caller's name from the token's audience. This makes that name true.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $policy }}
  labels:
    {{- include "fleetgate.labels" (list . "commands") | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote $namespace }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [serviceaccounts/token]
        resourceNames: [{{ $name }}-viewer, {{ $name }}-operator]
        operations: [CREATE]
  validations:
    - expression: object.spec.audiences == ['fleetgate.io/user/' + request.userInfo.username]
      message: The token's one audience must be fleetgate.io/user/ and your own user name.
    - expression: object.spec.expirationSeconds <= 600
      message: The token may last 10 minutes at most.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $policy }}
  labels:
    {{- include "fleetgate.labels" (list . "commands") | nindent 4 }}
spec:
  policyName: {{ $policy }}
  validationActions: [Deny]
{{- end }}
{{- end }}
