package policy

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// referenceMark takes the place of a reference while a text is searched.
const referenceMark = "\x00"

// maxSetting bounds how far a setting's value is read, so that a text full of keys costs no more than any other.
const maxSetting = 256

var (
	// reference matches what a Pod, a shell, a template or a person fills in later.
	reference = regexp.MustCompile(`\$\([^()]*\)|\$\w*\{[^{}]*\}|\{\{[^{}]*\}\}|\{\w+\}|<[\w -]+>|%\(\w+\)s|%env\([^()]*\)%|%[sv]\b|` +
		`\$[A-Z_][A-Z0-9_]*\b|\$[a-z_]+\b|\b__[A-Z0-9_]+__\b`)
	// wholeVariable matches a value that is one variable, and nothing else.
	wholeVariable = regexp.MustCompile(`^\$(\([A-Za-z_]\w*\)|\{[A-Za-z_]\w*\})$`)

	// urlPassword matches ://user:password@. The user may be empty, or an e-mail address. The host is the second group.
	urlPassword = regexp.MustCompile(`://[^\s:/?#\["']*:([^\s"'@]*)@([^\s"']{0,8})`)
	// urlToken matches a long key in the place of a URL's user, as Git hosts and error trackers have it.
	urlToken = regexp.MustCompile(`https?://([\w-]{20,}):?@`)
	// barePassword matches user:password@host without a scheme, as the groups user, password, host and what follows it.
	barePassword = regexp.MustCompile(`(?:^|[\s"'=,;(])([A-Za-z_\x00][\w.\x00-]*):([^\s"':/@]+(?:@[^\s"':/@,;]+)*)@([\w.\[\x00-]+)([:/(]?)`)
	// oraclePassword matches jdbc:oracle:thin:user/password@host.
	oraclePassword = regexp.MustCompile(`jdbc:oracle:\w+:[\w\x00]+/([^\s@]+)@`)
	// settingKey matches the key of key=value, in a query, a connection string, a flag or a line of variables.
	settingKey = regexp.MustCompile(`[\w.-]+=`)

	portThenRest = regexp.MustCompile(`^[0-9\x00]+[/?#,;]`)
	digestOrTag  = regexp.MustCompile(`^(sha(256|384|512)\b|v?[0-9]+(\.|$))`)
	namesPeople  = regexp.MustCompile(`(?i)member|subject|principal|mail|admins|users|owner`)

	// addressPrefixes stand before the colon of an address that has no password, such as mailto:ann@example.com.
	addressPrefixes = []string{
		"mailto", "sip", "sips", "xmpp", "acct", "email", "mail", "from", "to", "cc", "bcc", "contact", "group", "serviceaccount", "oidc", "npm",
	}
	// credentialSettings are keys of connection strings that namesCredential doesn't know.
	credentialSettings = []string{"pwd", "pass", "accountkey", "sharedaccesssignature", "sig", "requirepass"}
)

// embeddedCredentials returns the credentials inside a text: in a URL, a DSN or a connection string. Key is the text's key in the values.
func embeddedCredentials(text, key string) []string {
	if !strings.ContainsAny(text, "@=") {
		return nil
	}
	text = reference.ReplaceAllLiteralString(text, referenceMark)
	var found []string
	if strings.Contains(text, "@") {
		found = slices.Concat(credentialsInURLs(text), credentialsInBareAddresses(text, key))
	}
	return slices.DeleteFunc(append(found, credentialsInSettings(text)...), isPlaceholder)
}

func credentialsInURLs(text string) []string {
	var found []string
	for _, match := range urlPassword.FindAllStringSubmatch(text, -1) {
		// In https://host:8443/@ann and docker://alpine:3@sha256:..., the colon begins no password.
		password, host := match[1], match[2]
		if !portThenRest.MatchString(password) && !strings.HasPrefix(host, "sha256:") && !strings.HasPrefix(host, "sha512:") {
			found = append(found, password)
		}
	}
	for _, match := range urlToken.FindAllStringSubmatch(text, -1) {
		if strings.ContainsFunc(match[1], unicode.IsDigit) {
			found = append(found, match[1])
		}
	}
	for _, match := range oraclePassword.FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func credentialsInBareAddresses(text, key string) []string {
	var found []string
	for _, match := range barePassword.FindAllStringSubmatch(text, -1) {
		user, password, host, hasMore := strings.ToLower(match[1]), match[2], match[3], match[4] != ""
		_, notIP := netip.ParseAddr(host)
		isImageOrPackage := digestOrTag.MatchString(host) && notIP != nil
		// Access lists write user:ann@example.com, which only its key tells from a login.
		isPerson := slices.Contains(addressPrefixes, user) || !hasMore && strings.Contains(host, ".") && namesPeople.MatchString(key)
		if !isImageOrPackage && !isPerson {
			found = append(found, password)
		}
	}
	return found
}

func credentialsInSettings(text string) []string {
	var found []string
	for _, at := range settingKey.FindAllStringIndex(text, -1) {
		key := text[at[0] : at[1]-1]
		if !namesCredential(key, "") && !slices.Contains(credentialSettings, strings.ToLower(key)) {
			continue
		}
		value := strings.TrimLeft(text[at[1]:min(at[1]+maxSetting, len(text))], `"'\`)
		if end := strings.IndexAny(value, " \t\r\n;&,\"'\\"); end >= 0 {
			value = value[:end]
		}
		// A path says where the credential is, and the rest belong to switches, comparisons and calls.
		isSwitch := slices.Contains([]string{"true", "false", "yes", "no", "on", "off", "0", "1", "null", "none"}, strings.ToLower(value))
		isCode := strings.HasPrefix(value, "=") || strings.HasPrefix(value, "`") || strings.HasSuffix(value, "(") || strings.HasSuffix(value, "[")
		if !isSwitch && !isCode && !strings.HasPrefix(value, "/") {
			found = append(found, value)
		}
	}
	return found
}

// isPlaceholder reports whether a credential is empty, or holds only references, stars and what joins them.
func isPlaceholder(credential string) bool {
	return strings.Trim(credential, referenceMark+"*-_.$") == ""
}
