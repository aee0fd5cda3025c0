{{/*
Sets ROOT.certificates to the data of the Secrets `proxy`, `client` and `webhook`, once for all templates.
What the cluster already has is kept. The CAs' keys are thrown away, so nothing else can ever be signed.
*/}}
{{- define "fleetgate.makeCertificates" -}}
{{- if not (hasKey . "certificates") -}}
  {{- $name := include "fleetgate.name" . -}}
  {{- $days := int .Values.certificates.validityDays -}}
  {{- $data := dict -}}
  {{- range list "proxy" "client" "webhook" -}}
    {{- $_ := set $data . (lookup "v1" "Secret" $.Release.Namespace (printf "%s-%s-tls" $name .)).data -}}
  {{- end -}}
  {{- if and (include "fleetgate.deploysKong" .) (not (and $data.proxy $data.client)) -}}
    {{- /* Helm's certificates are good for both ends. Under one CA, a proxy's would open every other's admin API. */ -}}
    {{- $proxyCa := genCA "Fleetgate proxies" $days -}}
    {{- $clientCa := genCA "Fleetgate clients" $days -}}
    {{- $proxy := genSignedCert "proxy" nil (list (include "fleetgate.kongServerName" .)) $days $proxyCa -}}
    {{- $client := genSignedCert "fleetgate" nil nil $days $clientCa -}}
    {{- $_ := set $data "proxy" (include "fleetgate.tlsData" (list $proxy $clientCa) | fromYaml) -}}
    {{- $_ := set $data "client" (include "fleetgate.tlsData" (list $client $proxyCa) | fromYaml) -}}
  {{- end -}}
  {{- if and .Values.admissionWebhook.enabled (not $data.webhook) -}}
    {{- $ca := genCA "Fleetgate webhook" $days -}}
    {{- $webhook := genSignedCert "webhook" nil (list (printf "%s.%s.svc" $name .Release.Namespace)) $days $ca -}}
    {{- $_ := set $data "webhook" (include "fleetgate.tlsData" (list $webhook $ca) | fromYaml) -}}
  {{- end -}}
  {{- $_ := set . "certificates" $data -}}
{{- end -}}
{{- end }}

{{/* Takes (list CERTIFICATE CA), where the CA is the one that the certificate's holder must know. */}}
{{- define "fleetgate.tlsData" -}}
tls.crt: {{ b64enc (first .).Cert }}
tls.key: {{ b64enc (first .).Key }}
ca.crt: {{ b64enc (last .).Cert }}
{{- end }}
